"""A push that opens a channel has locked only its conversation, and overwrites nobody's change."""

import asyncio

import msgspec
import pytest

from tests.release.write_format import Source
from turnlane.core.content import checked
from turnlane.core.events import sources
from turnlane.core.events.push import Push
from turnlane.core.records import Origin

pytestmark = pytest.mark.parametrize(
    "db", [pytest.param("postgres", marks=pytest.mark.postgres)], indirect=True
)
ABOUT = ("", "wiki", "b1")


async def test_a_channel_that_another_worker_tunes_meanwhile_stays_tuned(rig):
    await rig.open(doors=[tuner := Source()], lease=86_400)
    await rig.open(doors=[pusher := Source()], lease=86_400)
    paths = ["channels.register", "channels.incoming"]
    await tuner.port.submit(sources.Bind(*ABOUT, tuner.name, paths, False))
    await tuner.port.submit(sources.Grant(*ABOUT, paths, {}, True))
    await tuner.port.submit(sources.Register(*ABOUT, {"lobby": msgspec.Raw(b"{}")}, []))

    def push(id):
        origin = Origin(pusher.name, "b1", channel="lobby")
        return pusher.port.submit(
            Push("c", "main", "wiki", id, checked("hi"), origin=origin, channel="lobby")
        )

    await rig.clock.settle()
    gate = rig.faults.stall_commit()
    pushing = asyncio.ensure_future(push("m1"))
    await gate.reached.wait()
    await tuner.port.submit(sources.SetChannel(*ABOUT, "lobby", wake=False))
    gate.opened.set()
    await pushing
    await push("m2")
    channel = await tuner.port.read(
        "", lambda state: sources.registered(state, "wiki", "b1", "lobby")
    )
    assert (channel.wake, channel.open) == (False, True)
