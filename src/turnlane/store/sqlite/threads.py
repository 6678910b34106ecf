"""Runs work in a thread, which a busy event loop cannot starve."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, TypeVar

T = TypeVar("T")

GIVE_WAY_EVERY_S = 0.002
GIVE_WAY_S = 1e-5


def in_thread(executor: Executor | None, work: Callable[..., T], *given: Any) -> asyncio.Future[T]:
    """A loop that never sleeps lets go of the GIL at each pass, and takes it back before a waiting
    thread has woken. So until the work is done, the loop now and then really sleeps.
    """
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def give_way() -> None:
        nonlocal timer
        time.sleep(GIVE_WAY_S)
        timer = loop.call_later(GIVE_WAY_EVERY_S, give_way)

    timer = loop.call_later(GIVE_WAY_EVERY_S, give_way)
    done = loop.run_in_executor(executor, work, *given)
    done.add_done_callback(lambda _: timer.cancel())
    return done
