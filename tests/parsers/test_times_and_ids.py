"""Timers' times and rules, cursors and ids: a value works, or is refused as documented."""

import itertools
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.parsers.inputs import ANY_TEXT, AWKWARD, joined, seeded
from turnlane import Invalid, NotFound, Stale, TooLarge
from turnlane.core.jobs import ids
from turnlane.core.limits import check_id

NUMBERS = itertools.count()
ZONES = ["UTC", "Europe/Paris", "Australia/Lord_Howe", "Pacific/Apia", "Asia/Kathmandu"]
ZONE = st.sampled_from([*ZONES, "Europe", "../UTC", "tzdata.zi", "__init__.py"]) | ANY_TEXT
FIELD = ANY_TEXT | joined(*"*/,-#LW0125", "31", "MON", "FEB", "²", "٣", "9" * 30, most=4)
TIME = st.tuples(
    st.sampled_from(["0001-01-01", "1969-12-31", "2130-02-28", "2130-W01-1", "9999-12-31"]),
    st.sampled_from(["T00:00", "T23:59:59.9999999", " 09", "T24:00", ""]),
    st.sampled_from(["Z", "+23:59", "-23:59:59.999", "+24:00", ""]) | ANY_TEXT,
).map("".join)


@st.composite
def rules(draw):
    fields = draw(st.sampled_from(["0 9 * * *", "0 0 30 2 *", "*/5 2 L * 1#2"])).split()
    fields[draw(st.integers(0, 4))] = draw(FIELD)
    return " ".join(fields)


@seeded(80)
@given(
    st.fixed_dictionaries({"cron": rules()}, optional={"timezone": st.sampled_from(ZONES)})
    | st.fixed_dictionaries({"cron": st.just("0 9 * * *"), "timezone": ZONE})
    | st.fixed_dictionaries({"at": TIME | ANY_TEXT})
    | st.fixed_dictionaries({"after": st.floats() | st.integers() | ANY_TEXT})
)
def test_a_timer_is_set_for_its_time_or_refused_with_nothing_stored(portal, inbox, when):
    conversation, before = f"c{next(NUMBERS)}", datetime.now(UTC)
    try:
        timer = portal.call(partial(inbox.schedule, conversation, "t", "hi", **when))
    except (Invalid, TooLarge):
        with pytest.raises(NotFound):
            portal.call(inbox.status, conversation)
        return
    portal.call(inbox.delete, conversation)
    if "at" in when:
        asked = datetime.fromisoformat(when["at"])
        assert abs((timer.due - asked).total_seconds()) < 0.001 or asked < before <= timer.due
    else:
        assert timer.due >= before


@seeded(10)
@given(st.integers(0, 59), st.integers(4, 23), st.integers(0, 6), st.sampled_from(ZONES))
def test_a_rule_is_read_in_its_zone(portal, inbox, minute, hour, weekday, zone):
    when = {"cron": f"{minute} {hour} * * {weekday}", "timezone": zone}
    due = portal.call(partial(inbox.schedule, "rule", "t", "hi", **when)).due
    local = due.astimezone(ZoneInfo(zone))
    assert (local.minute, local.hour, local.isoweekday() % 7) == (minute, hour, weekday)


@pytest.fixture(scope="module")
def asking(portal, inbox):
    """A conversation whose turn waits for an answer."""

    async def ask():
        async with inbox.updates("asking") as updates:
            await inbox.send("asking", "ask")
            while not (await anext(updates)).question:
                pass

    portal.call(ask)
    return "asking"


PIECES = (*AWKWARD, "\ud800", "0", "1", "9" * 18, "1e400", "nan", "t", "q", "s", "a", "o", "-")
NEAR_IDS = ANY_TEXT | joined(*PIECES, ids.MARK, ids.MARK + "0" * 20, most=4)


@seeded(50)
@given(NEAR_IDS)
def test_a_cursor_gives_a_page_or_is_refused(portal, inbox, asking, after):
    for read in (inbox.conversations, partial(inbox.outbox, asking), partial(inbox.turns, asking)):
        with suppress(Invalid, TooLarge, NotFound):
            assert len(portal.call(partial(read, after=after, limit=1)).items) <= 1


@seeded(10)
@given(st.sets(joined("_", ".", "1", "e", " ", "é", "🙂", "~", most=4), min_size=2, max_size=4))
def test_paging_lists_each_conversation_once_whatever_its_id(portal, inbox, endings):
    async def listed(prefix):
        for ending in endings:
            await inbox.set_policy(prefix + ending, capacity=5)
        pages = [await inbox.conversations(prefix=prefix, limit=1)]
        while after := pages[-1].next:
            pages.append(await inbox.conversations(prefix=prefix, limit=1, after=after))
        return [each.id.removeprefix(prefix) for page in pages for each in page.items]

    assert sorted(portal.call(listed, f"page{next(NUMBERS)}_")) == sorted(endings)


@seeded(50)
@given(st.tuples(st.sampled_from(["", "t", "q", "s", "a", "t1-", "q1-", "s1-", "a1-"]), NEAR_IDS))
def test_an_id_that_names_nothing_is_refused_and_changes_nothing(portal, inbox, asking, parts):
    id, before = "".join(parts), portal.call(inbox.status, asking)
    calls = [
        partial(inbox.resolve, asking, id, "done"),
        partial(inbox.cancel_job, asking, id),
        partial(inbox.attachment, asking, id),
        partial(inbox.retry_outgoing, asking, id),
    ]
    # Zeros before a number are let pass.
    if id.replace("0", "") != before.lanes["main"].questions[0].id.replace("0", ""):
        calls.append(partial(inbox.answer, asking, id, "yes"))
    if id.replace("0", "") != "t1":
        calls.append(partial(inbox.rewind, asking, id))
    for call in calls:
        with pytest.raises((Invalid, NotFound, Stale)):
            portal.call(call)
    assert portal.call(inbox.status, asking).seq == before.seq


@seeded(40)
@given(
    joined("a", "é", "🙂", "x" * 110, ids.MARK, "~").filter(lambda id: 0 < len(id.encode()) <= 256),
    st.text("0123456789abcdef", min_size=20, max_size=32),
)
def test_a_jobs_id_fits_and_leads_back_to_that_job(root, key):
    job = check_id("id", ids.job_id(root, key))
    assert ids.is_job(job) and ids.stem(job) == ids.stem(root)
    assert ids.job_id(root, ids.handle_of(job)) == job
    assert ids.home_of(root, f"q1{ids.suffix_of(job)}") == job
    assert ids.home_of("another", job).startswith("another" + ids.MARK)
