"""Replacement, retraction, receipts and routes, through the library."""

import asyncio

import pytest

from turnlane import Invalid, NotFound, QueueFull, StoreUnavailable, TooLarge

FILE = {"media_type": "image/png", "data": b"png"}


async def test_the_last_unread_edit_is_read_once_and_a_later_edit_is_appended(source):
    outcomes = [await source.push("v1", initial=True), await source.push("v2")]
    assert [*outcomes, await source.push("v3")] == ["first", "replaced", "replaced"]
    assert await source.turns() == [["v3"]]
    assert await source.push("v4") == "appended"
    await source.turns()
    assert await source.seen() == ["v3", "v4"]


async def test_an_event_with_no_key_is_appended_and_names_its_source(source):
    assert await source.push("ping", None, id="p1", sender="cron", meta={"n": 1}) == "appended"
    (event,) = (await source.lane()).queue
    assert (event.kind, event.source, event.sender) == ("event", "s", "cron")
    assert event.meta == {"n": 1, "event": "p1"}


async def test_a_replacement_keeps_its_place_in_the_queue(source):
    await source.push("question", initial=True)
    await source.inbox.send("c", "answer")
    await source.push("question, edited")
    assert await source.turns() == [["question, edited", "answer"]]


async def test_a_replacement_takes_its_own_attachments(source):
    await source.push("with a picture", attachments=[FILE])
    assert await (await source.lane()).queue[0].attachments[0].read() == b"png"
    await source.push("without")
    assert (await source.lane()).queue[0].attachments == []


async def test_three_hundred_quiet_events_ride_with_the_one_that_wakes(source):
    await asyncio.gather(*(source.push(f"q{n}", f"k{n}", wake=False) for n in range(300)))
    assert await source.turns() == []
    lane = await source.lane()
    assert (lane.state, lane.events, lane.queue[0].waiting_for) == ("idle", 300, "wake")
    await source.push("wake up")
    assert await source.turns() == [[*(f"q{n}" for n in range(300)), "wake up"]]


async def test_a_quiet_event_in_main_rides_with_any_lane_and_others_only_with_their_own(source):
    await source.push("for all", "a", wake=False)
    await source.push("for ana", "b", wake=False, lane="ana")
    await source.inbox.send("c", "hi", lane="ben")
    assert await source.turns() == [["for all", "hi"]]
    assert await source.unread("ana") == ["for ana"]
    assert await source.push("for all, edited", "a") == "appended"


async def test_an_event_that_begins_to_wake_arrives_then(source):
    await source.push("quiet", wake=False)
    await source.turns(60)
    await source.push("loud")
    assert await source.turns(1.4) == []
    assert await source.turns(0.2) == [["loud"]]


async def test_an_event_folds_into_a_running_turn_and_is_then_read(source):
    source.agent.script = None
    await source.inbox.send("c", "hi")
    attempt = await source.agent.next()
    await source.push("v1", initial=True)
    await source.push("v2")
    assert await attempt.fold() == ["v2"]
    assert await source.retract() == "noted"


async def test_a_retraction_takes_only_its_own_wake(source):
    await source.push("only", initial=True)
    assert await source.retract() == "retracted"
    assert await source.turns() == []
    assert (await source.lane()).state == "idle"
    await source.push("stays", "other", initial=True)
    await source.push("goes", initial=True)
    await source.retract()
    assert await source.turns() == [["stays"]]


async def test_a_quiet_notice_starts_no_turn(source):
    assert await source.retract(wake=False) == "noted"
    assert await source.turns() == []
    assert await source.unread() == ["deleted"]


async def test_an_empty_retraction_of_an_unseen_key_creates_nothing(source):
    assert await source.retract(None) == "consumed"
    assert (await source.inbox.conversations()).items == []


@pytest.mark.parametrize("follow_up", ["push", "defer", "retract"])
@pytest.mark.parametrize("read_first", [False, True])
async def test_a_follow_up_goes_to_the_first_audience(source, follow_up, read_first):
    await source.push("original", lane="ana")
    if read_first:
        await source.turns()
    await getattr(source, follow_up)("follow-up", to="elsewhere", lane="ben")
    assert await source.unread("ana") == ["follow-up"]
    assert [summary.id for summary in (await source.inbox.conversations()).items] == ["c"]
    assert set((await source.inbox.status("c")).lanes) == {"main", "ana"}


async def test_two_first_versions_sent_at_once_to_two_conversations_share_one_route(source):
    other = await source.rig.open() if source.rig.db.startswith("postgres") else source.inbox
    first, second = await asyncio.gather(
        source.inbox.push("a", "s", "e1", "one", key="k"),
        other.push("b", "s", "e2", "two", key="k"),
    )
    assert {first.outcome, second.outcome} == {"appended", "replaced"}
    assert len((await source.inbox.conversations()).items) == 1


async def test_a_retry_has_no_effect_even_if_it_is_routed_elsewhere(source):
    await source.push("once", None, id="e")
    await asyncio.sleep(1)
    before = await source.inbox.status("c")
    assert await source.push("once", None, id="e", to="elsewhere") == "appended"
    assert await source.push("another body", id="e", initial=True) == "appended"
    assert await source.inbox.status("c") == before
    assert len((await source.inbox.conversations()).items) == 1


async def test_sources_share_no_keys_or_ids(source):
    await source.push("ours", id="e", initial=True)
    assert (await source.inbox.push("c", "t", "e", "theirs", key="k")).outcome == "appended"
    assert await source.turns() == [["ours", "theirs"]]


async def test_once_one_lane_has_read_an_event_every_lane_has(source):
    source.agent.script = None
    await source.inbox.send("c", "hi", lane="ana")
    ana = await source.agent.next()
    await source.push("original", initial=True, lane="ben")
    assert await ana.history() == []
    await source.agent.next()
    assert await ana.history() == [("event", "original")]
    assert await source.push("edit") == "appended"
    assert await source.retract() == "noted"
    assert await ana.history() == [("event", "original")]


async def test_a_failed_commit_acknowledges_nothing_and_its_retry_has_one_effect(source):
    await source.push("v1", initial=True)
    source.rig.faults.full = True
    for _ in range(2):
        with pytest.raises(StoreUnavailable):
            await source.push("v2", id="e")
        assert await source.unread() == ["v1"]
    source.rig.faults.heal()
    assert await source.push("v2", id="e") == "replaced"
    assert await source.turns() == [["v2"]]


async def test_a_commit_whose_answer_was_lost_gives_its_receipt_to_the_retry(source):
    source.rig.faults.lose_answer()
    with pytest.raises(StoreUnavailable):
        await source.push("once", id="e", initial=True)
    assert await source.push("once", id="e", initial=True) == "first"
    assert await source.turns() == [["once"]]


async def test_events_are_never_held_and_start_nothing_in_a_paused_lane(source):
    await source.push("before", "a")
    await source.inbox.stop("c")
    await source.push("after", "b")
    assert await source.turns() == []
    assert [(e.state, e.waiting_for) for e in (await source.lane()).queue] == [
        ("queued", "person")
    ] * 2
    await source.inbox.send("c", "go on")
    assert await source.turns() == [["before", "after", "go on"]]


async def test_after_a_delete_a_late_retry_or_edit_brings_nothing_back(source):
    await source.push("private", id="e", initial=True, sender="Noor", meta={"thread_id": "t"})
    await source.inbox.delete("c")
    assert await source.push("private", id="e", initial=True) == "first"
    await source.push("private, edited")
    await source.defer()
    await source.retract("The private one is gone.")
    assert await source.turns() == []
    with pytest.raises(NotFound):
        await source.inbox.status("c")


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
async def test_a_full_lane_refuses_a_new_event_but_no_replacement_or_retraction(source):
    await source.inbox.set_policy("c", window=3600, max_wait=3600)
    await source.push("quiet", "quiet", wake=False)
    for start in range(0, 10_000, 1000):
        await asyncio.gather(*(source.push("x", f"k{start + n}") for n in range(1000)))
    with pytest.raises(QueueFull):
        await source.push("one more", "new", id="e", initial=True)
    assert await source.push("edit", "k5") == "replaced"
    assert await source.push("counted apart", "new quiet", wake=False) == "appended"
    assert await source.push("now loud", "quiet") == "replaced"
    assert await source.retract(key="unseen") == "noted"
    for key in ("k0", "k1", "k2"):
        assert await source.retract(None, key) == "consumed"
    assert await source.push("one more", "new", id="e", initial=True) == "first"


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({"key": ""}, Invalid),
        ({"key": "é" * 129}, Invalid | TooLarge),
        ({"key": 7}, Invalid),
        ({"key": None, "deferred": True}, Invalid),
        ({"key": None, "initial": True}, Invalid),
        ({"data": 1}, Invalid),
        ({"deferred": True, "data": "x" * 4095}, Invalid | TooLarge),
        ({"deferred": True, "data": {1, 2}}, Invalid),
        ({"wake": "yes"}, Invalid),
        ({"lane": "a/b"}, Invalid),
        ({"id": ""}, Invalid),
    ],
)
async def test_a_bad_event_is_refused_and_changes_nothing(source, fields, error):
    with pytest.raises((Invalid, TooLarge)) as refused:
        await source.push("text", **fields)
    assert isinstance(refused.value, error)
    assert (await source.inbox.conversations()).items == []


@pytest.mark.parametrize("key", ["docs/a b.md", "\x00", "..", "é" * 128, "%2F"])
async def test_a_key_is_any_text(source, key):
    assert await source.push("v1", key, initial=True) == "first"
    assert await source.push("another", "/", initial=True) == "first"
    assert await source.push("v2", key) == "replaced"
    assert (await source.lane()).queue[0].meta["key"] == key
