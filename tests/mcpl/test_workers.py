"""One source and two workers on PostgreSQL. Only the second has an agent."""

import asyncio

import pytest

from tests.mcpl.host import refusal
from tests.mcpl.server import SILENCE, blocks
from turnlane import NotDone
from turnlane.doors.mcpl import Mcpl

pytestmark = [pytest.mark.postgres, pytest.mark.parametrize("db", ["postgres"], indirect=True)]


@pytest.fixture
async def holder(idle_host):
    """The inbox that holds the source. The host's own inbox runs the turns."""
    server = idle_host.server
    server.tools = [{"name": "look"}]
    server.handlers["tools/call"] = lambda params: {"content": blocks(repr(params["arguments"]))}
    inbox = await idle_host.rig.open(doors=[Mcpl("s", server.url, conversation="c")])
    await server.greeted()
    await server.register("lobby")
    await idle_host.open()
    await asyncio.sleep(3)
    return inbox


async def test_the_holder_renders_and_publishes_for_another_workers_turn(idle_host, holder):
    host, server = idle_host, idle_host.server
    server.render_with("the change")
    await server.push("fallback", "k", deferred=True, channelId="lobby")
    assert await host.turns(5) == [["the change"]]
    assert server.published == [("lobby", "re: the change")]
    assert (len(server.got("initialize")), len(server.got("push/render"))) == (1, 1)


async def test_a_tool_call_reaches_the_holder_once(idle_host, holder):
    host, server = idle_host, idle_host.server
    calls = [host.tool("look").call({"n": n}) for n in range(3)]
    assert await asyncio.gather(*calls) == [repr({"n": n}) for n in range(3)]
    assert "lobby" in await host.tool("channel_list").call({})
    assert len(server.got("tools/call")) == 3


async def test_a_tool_call_that_its_holder_did_not_finish_is_not_made_again(idle_host, holder):
    host, server = idle_host, idle_host.server
    server.handlers["tools/call"] = lambda params: SILENCE
    call = asyncio.create_task(host.tool("look").call({}))
    await asyncio.sleep(1)
    await host.rig.crash(holder)
    with pytest.raises(ConnectionError, match="may have run"):
        await call
    await server.greeted()
    assert len(server.got("tools/call")) == 1


async def test_any_worker_can_narrow_the_grant_or_tune_a_channel(idle_host, holder):
    host, server = idle_host, idle_host.server
    tool = host.tool("look")
    await host.door.tune("lobby", False)
    await host.door.set_grant(["channels.incoming"])
    assert (await refusal(server.push("revoked"))).code == -32002
    await server.say("quiet", "m1")
    assert await host.turns(3) == []
    assert server.got("featureSets/update")[-1]["effectiveCapabilities"] == ["channels.incoming"]
    with pytest.raises(NotDone, match="grant"):
        await tool.call({})


async def test_in_a_rolling_deploy_the_endpoint_changes_when_the_source_moves(idle_host):
    host, old = idle_host, idle_host.server
    await host.start()
    leaving, host.server = host.inbox, await host.new_server()
    await host.open()
    await asyncio.sleep(5)
    assert await old.push("still served") == {"accepted": True}
    assert host.server.calls == []
    await host.rig.shut(leaving)
    await host.server.greeted()
    assert await host.server.push("from the new") == {"accepted": True}
