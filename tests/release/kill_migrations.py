"""Opens an old store again and again, with a SIGKILL at each statement of its migration in turn.

The last process exits abruptly just after the commit. It prints how many there were.
"""

import asyncio
import itertools
import logging
import os
import signal
import sys

from tests.release.write_format import AFTER_LEASE
from turnlane import Inbox
from turnlane.runtime.seams import Seams
from turnlane.store import migrations

FINISHED = 3


def open_and_die(db, old_format, at):
    plan = migrations.plan

    def doomed(dialect, found):
        if found != old_format:
            os._exit(1)  # an earlier kill has left part of its work
        steps, rows = plan(dialect, found), None
        for number in itertools.count():
            if number == at:
                os.kill(os.getpid(), signal.SIGKILL)
            try:
                rows = yield steps.send(rows)
            except StopIteration:
                return

    async def run():
        async with Inbox(db, _seams=Seams(now=lambda: AFTER_LEASE, wrap_store=dying_once_open)):
            pass

    migrations.plan = doomed
    asyncio.run(run())


def dying_once_open(store):
    opened = store.open

    async def open_then_exit():
        await opened()
        os._exit(FINISHED)

    store.open = open_then_exit
    return store


def main(db, old_format):
    logging.disable()
    if "://" in db:
        import turnlane.store.postgres.store  # noqa: F401  (once, and not in each child)
    for at in itertools.count():
        if not (child := os.fork()):
            open_and_die(db, old_format, at)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code == FINISHED:
            break
        assert code == -signal.SIGKILL, f"after {at} kills, the store is not as it was"
    print(at + 1)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
