"""The tests that every chat door should pass, against a fake of its platform.

Subclass `ChatContract` in a test module, under a name that begins with `Test`. The tests are plain
functions, so they need no plugin of pytest's.
"""

import asyncio
import inspect
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from turnlane.core.errors import NotFound
from turnlane.core.policy import Policy
from turnlane.core.types import Message, Reply
from turnlane.inbox import Inbox
from turnlane.inbox.port import Door
from turnlane.runtime.turn import Turn

__all__ = ["ChatContract", "FakePlatform", "Sent"]

PATIENCE_S = 60

Feature = Literal["groups", "edits", "deletions", "files", "buttons", "working", "backlog"]


@dataclass
class Sent:
    """A message of the bot's, as people see it. It is `to` "ann", "bob" or "group"."""

    to: str
    text: str = ""
    buttons: Sequence[str] = ()
    file: bytes | None = None
    #: Whether the platform would notify anyone of a mention in it.
    pings: bool = False


class FakePlatform(Protocol):
    """A platform with two people, "ann" and "bob", and one group that has them and the bot."""

    @property
    def sent(self) -> Sequence[Sent]: ...

    def door(self, policy: Policy, allow: Collection[str] | None) -> Door:
        """A new door to it, which allows these people, or else everyone."""

    async def write(
        self, text: str, *, user: str = "ann", to: str = "bot", file: bytes | None = None
    ) -> Any:
        """`to` is "bot" in private, "group", or "bot in group". Returns the message."""

    async def repeat(self) -> None:
        """Deliver every message again."""

    # These are called only for the features that the platform has.

    async def edit(self, message: Any, text: str) -> None: ...

    async def delete(self, message: Any) -> None: ...

    async def press(self, label: str, *, user: str) -> None: ...

    def shows_working(self) -> bool: ...


@dataclass
class _Bot:
    """An inbox on the platform, with an agent whose every move a word of the message chooses."""

    platform: FakePlatform
    db: Path
    read: list[list[Message]] = field(default_factory=list)
    go_on: asyncio.Event = field(default_factory=asyncio.Event)

    async def agent(self, turn: Turn) -> Reply | str:
        self.read.append(list(turn.messages))
        last = turn.messages[-1]
        match last.text.split()[-1:]:
            case ["wait"]:
                await self.go_on.wait()
            case ["ask"]:
                return f"chose {await turn.ask('q', 'Tea or coffee?', ['Tea', 'Coffee'])}"
            case ["file"]:
                data = (await last.attachments[0].read())[::-1]
                return Reply("back", attachments=[{"media_type": "text/plain", "data": data}])
            case ["long"]:
                return "\n\n".join(f"{number} {'word ' * 150}end" for number in range(12))
            case ["ping"]:
                return "@everyone @here <!channel> <!here> <@U22> <@22> <@&7> @bob_ray"
        return f"heard {last.text.split()[-1]}"

    @asynccontextmanager
    async def running(self, allow: Collection[str] | None = None) -> AsyncIterator[Inbox]:
        policy = Policy("unattended", window=0, when_busy="queue", drain="one")
        doors = [self.platform.door(policy, allow)]
        async with Inbox(self.db, self.agent, doors=doors, grace=1) as self.inbox:

            async def is_connected() -> bool:
                return [door.state for door in (await self.inbox.overview()).doors] == ["connected"]

            await _until(is_connected)
            yield self.inbox

    @property
    def texts(self) -> list[str]:
        return [message.text for turn in self.read for message in turn]

    async def said(self, count: int) -> list[str]:
        await _until(lambda: len(self.platform.sent) >= count)
        return [sent.text for sent in self.platform.sent]

    async def queued(self, *texts: str) -> None:
        """Wait until these are the unread messages of the one conversation."""

        async def is_so() -> bool:
            try:
                lanes = (await self.inbox.status(self.read[0][0].conversation)).lanes.values()
            except (NotFound, IndexError):
                return False
            return tuple(message.text for lane in lanes for message in lane.queue) == texts

        await _until(is_so)

    async def is_delivered(self) -> bool:
        return not (await self.inbox.status(self.read[0][0].conversation)).outbox.pending


async def _until(condition: Callable[[], bool | Awaitable[bool]]) -> None:
    async with asyncio.timeout(PATIENCE_S):
        while not (await holds if inspect.isawaitable(holds := condition()) else holds):
            await asyncio.sleep(0.02)


_Story = Callable[["ChatContract", _Bot], Coroutine[Any, Any, None]]


def _test(*needs: Feature) -> Callable[[_Story], Callable[["ChatContract", Path], None]]:
    def wrap(story: _Story) -> Callable[["ChatContract", Path], None]:
        async def run(contract: "ChatContract", folder: Path) -> None:
            async with contract.platform() as platform:
                await story(contract, _Bot(platform, folder / "bot.db"))

        def test(self: "ChatContract", tmp_path: Path) -> None:
            asyncio.run(run(self, tmp_path))

        test.__dict__["needs"] = needs
        return test

    return wrap


class ChatContract(ABC):
    """Each test opens an inbox with a door from `platform()`."""

    #: Their tests are left out. With a `backlog`, what is written to a bot that is down reaches it.
    lacks: Collection[Feature] = ()

    def __init_subclass__(cls) -> None:
        for name, test in inspect.getmembers(cls):
            if set(getattr(test, "needs", ())) & set(cls.lacks):
                setattr(cls, name, None)

    @abstractmethod
    def platform(self) -> AbstractAsyncContextManager[FakePlatform]:
        """Serves a new, empty fake."""

    @_test()
    async def test_messages_are_read_unchanged_and_in_order(self, bot: _Bot) -> None:
        texts = ["a < b && *c* 🙂\n  1", "2", "3"]
        async with bot.running():
            for text in texts:
                await bot.platform.write(text)
            assert await bot.said(3) == ["heard 1", "heard 2", "heard 3"]
        assert bot.texts == texts
        assert {sent.to for sent in bot.platform.sent} == {"ann"}

    @_test()
    async def test_only_those_allowed_reach_the_agent(self, bot: _Bot) -> None:
        async with bot.running(allow=["ann"]) as inbox:
            await bot.platform.write("let me in", user="bob")
            await bot.platform.write("/help", user="bob")
            await bot.platform.write("hello")
            assert await bot.said(1) == ["heard hello"]
            assert len((await inbox.conversations()).items) == 1

    @_test()
    async def test_what_is_delivered_again_has_no_effect(self, bot: _Bot) -> None:
        async with bot.running():
            await bot.platform.write("/help")
            await bot.platform.write("one")
            await bot.said(2)
            await bot.platform.repeat()
            await bot.platform.write("two")
            assert (await bot.said(3))[1:] == ["heard one", "heard two"]

    @_test()
    async def test_stop_ends_the_turn_and_holds_the_queue(self, bot: _Bot) -> None:
        async with bot.running():
            await bot.platform.write("wait")
            await _until(lambda: bool(bot.read))
            await bot.platform.write("behind")
            await bot.platform.write("/stop")
            (told,) = await bot.said(1)
            assert "Stopped" in told and "1 message held" in told
        assert bot.texts == ["wait"]

    @_test()
    async def test_text_answers_a_question(self, bot: _Bot) -> None:
        async with bot.running():
            await bot.platform.write("ask")
            await bot.said(1)
            await bot.platform.write("coffee")
            assert (await bot.said(2))[1] == "chose Coffee"

    @_test()
    async def test_a_long_reply_arrives_whole_and_in_order(self, bot: _Bot) -> None:
        async with bot.running():
            await bot.platform.write("long")
            await bot.said(1)
            await _until(bot.is_delivered)
        words = " ".join(await bot.said(1)).split()
        assert [word for word in words if word.isdigit()] == [str(number) for number in range(12)]
        assert words.count("word") == 1800

    @_test("groups")
    async def test_a_group_has_a_lane_each_and_other_talk_rides_along(self, bot: _Bot) -> None:
        async with bot.running():
            await bot.platform.write("wait", to="bot in group")
            await _until(lambda: bool(bot.read))
            await bot.platform.write("chatter", to="group")
            await bot.platform.write("quick", user="bob", to="bot in group")
            assert await bot.said(1) == ["heard quick"]
        (anns,), (talk, bobs) = bot.read
        assert (talk.kind, talk.text, bot.platform.sent[0].to) == ("event", "chatter", "group")
        assert anns.lane != bobs.lane and anns.sender != bobs.sender

    @_test("groups")
    async def test_a_reply_pings_nobody(self, bot: _Bot) -> None:
        async with bot.running():
            await bot.platform.write("ping", to="bot in group")
            assert "@everyone @here <!channel>" in (await bot.said(1))[0]
        assert not bot.platform.sent[0].pings

    @_test("edits")
    async def test_an_edit_changes_what_is_unread_and_corrects_the_rest(self, bot: _Bot) -> None:
        async with bot.running():
            read = await bot.platform.write("wait")
            await _until(lambda: bool(bot.read))
            unread = await bot.platform.write("tow")
            await bot.platform.edit(unread, "too")
            await bot.platform.edit(unread, "two")
            await bot.platform.edit(read, "hurry")
            await bot.queued("two", "Correction to my earlier message: hurry")

    @_test("deletions")
    async def test_a_deletion_withdraws_what_is_unread(self, bot: _Bot) -> None:
        async with bot.running():
            read = await bot.platform.write("wait")
            await _until(lambda: bool(bot.read))
            unread = await bot.platform.write("secret")
            await bot.queued("secret")
            await bot.platform.delete(unread)
            await bot.platform.delete(read)
            await bot.platform.write("kept")
            await bot.queued("kept")
            bot.go_on.set()
            assert await bot.said(2) == ["heard wait", "heard kept"]

    @_test("files")
    async def test_files_go_both_ways(self, bot: _Bot) -> None:
        async with bot.running():
            await bot.platform.write("file", file=b"\x00abc")
            await bot.said(2)
        assert [(sent.text, sent.file) for sent in bot.platform.sent] == [
            ("back", None),
            ("", b"cba\x00"),
        ]

    @_test("buttons", "groups")
    async def test_the_one_asked_can_press_a_button_after_a_restart(self, bot: _Bot) -> None:
        async with bot.running():
            await bot.platform.write("ask", to="bot in group")
            await bot.said(1)
        assert [*bot.platform.sent[0].buttons] == ["Tea", "Coffee"]
        async with bot.running():
            await bot.platform.press("Tea", user="bob")
            await bot.platform.press("Coffee", user="ann")
            assert await bot.said(2) == ["Tea or coffee?", "chose Coffee"]

    @_test("working")
    async def test_it_shows_that_the_agent_works(self, bot: _Bot) -> None:
        async with bot.running():
            assert not bot.platform.shows_working()
            await bot.platform.write("wait")
            await _until(bot.platform.shows_working)
            bot.go_on.set()
            await bot.said(1)
            await _until(lambda: not bot.platform.shows_working())

    @_test("backlog")
    async def test_what_is_written_while_it_is_down_is_read_once_in_order(self, bot: _Bot) -> None:
        async with bot.running():
            await bot.platform.write("0")
            await bot.said(1)
        for text in "12":
            await bot.platform.write(text)
        async with bot.running():
            await bot.platform.write("3")
            await bot.said(4)
        async with bot.running():
            await bot.platform.write("4")
            assert await bot.said(5) == [f"heard {number}" for number in range(5)]
