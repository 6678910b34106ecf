"""Waiting across several workers, and two applications in one PostgreSQL database."""

import asyncio

import pytest

from tests.support.agents import Puppet, echo
from tests.support.story import about, code, lane, now, say
from tests.workers.fleet import Fleet, until
from turnlane import Inbox, Invalid, Policy

pytestmark = pytest.mark.postgres
ON_POSTGRES = pytest.mark.parametrize("db", ["postgres"], indirect=True)
AT_ONCE = Policy(window=0)


@pytest.fixture
async def fleet(cluster, tmp_path):
    started = Fleet(cluster.fresh_url(), tmp_path)
    yield started
    await started.close()
    cluster.drop(started.url)


@pytest.mark.parametrize("preset", ["attended", "unattended"])
async def test_a_question_outlasts_a_rolling_deploy(fleet, preset):
    fleet.use(preset)
    old = await fleet.start()
    await old.api.send("c", "ask", id="a")
    before = await old.lane_in("asking")
    new = await fleet.start()
    assert await old.terminate() == 0
    assert await new.lane() == before
    await new.api.answer("c", before.questions[0].id, "yes")
    assert await new.reply("a") == "told yes"


async def test_three_workers_fire_each_timer_once_while_two_are_killed(fleet):
    async def replies():
        pages = [await survivor.api.transcript(name) for name in names]
        found = [[item.text for item in page.items] for page in pages]
        return all(len(texts) >= 2 for texts in found) and found

    *victims, survivor = await fleet.several(3)
    names = [f"c{number}" for number in range(60)]
    await asyncio.gather(
        *(survivor.api.schedule(c, "tea", c, after=1 + n / 60) for n, c in enumerate(names))
    )
    for count, victim in zip((10, 30), victims, strict=True):
        await until(lambda count=count: len(fleet.journal("started")) >= count)
        victim.server.kill()
    assert await until(replies) == [[name, f"re: {name}"] for name in names]


@ON_POSTGRES
async def test_each_worker_runs_only_the_agents_that_it_has(rig):
    async def delegates(turn):
        return (await turn.join(await turn.spawn("job", "dig", agent="research"))).text

    front, research = Puppet(delegates), Puppet(echo)
    back = await rig.open(None, AT_ONCE, agents={"research": research.run})
    inbox = await rig.open(front, AT_ONCE)
    assert sorted(map(str, (w.agents for w in (await inbox.overview()).workers))) == [
        "['research']",
        "[None]",
    ]
    for conversation in "cde":
        await say(back, "a", to=conversation)
    await asyncio.sleep(30)
    assert (front.read, research.read) == ([["a"]] * 3, [["dig"]] * 3)
    assert rig.sent() == ["re: dig"] * 3


@ON_POSTGRES
async def test_a_timer_that_a_process_with_no_agent_sets_fires_on_time(rig, agent):
    await rig.open(agent, AT_ONCE)
    sender, began = await rig.open(None, AT_ONCE), now()
    await sender.schedule("c", "tea", "Tea.", after=50.3)
    assert (await agent.next()).started - began == about(50.3)


@ON_POSTGRES
async def test_two_schemas_share_nothing(rig):
    shop, desk = Puppet(echo), Puppet()
    first = await rig.open(shop, AT_ONCE, schema="shop")
    second = await rig.open(desk, "attended", schema="help_desk")
    await say(first, "a")
    assert await code(second.status("c")) == "not_found"
    await say(second, "b")
    await asyncio.sleep(5)
    assert (shop.read, desk.read) == ([["a"]], [["b"]])
    assert [(await lane(each)).state for each in (first, second)] == ["idle", "running"]


@pytest.mark.parametrize("schema", ["", "a b", 'a"; DROP SCHEMA public', "x" * 64, "pg_temp", 5])
def test_a_schema_is_a_plain_name(schema):
    with pytest.raises(Invalid, match="schema"):
        Inbox("postgresql://localhost/app", schema=schema)
