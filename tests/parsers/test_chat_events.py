"""A damaged Slack or Discord event is read, or raises only what its door catches to skip it."""

import asyncio
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from tests.parsers.inputs import damaged, seeded
from turnlane.doors.discord import door as discord
from turnlane.doors.slack import door as slack

WRITTEN = {"user": "U1", "ts": "2.000001", "thread_ts": "1.000001", "text": "<@UBOT> hi"}
EXTRAS = {
    "files": [{"id": "F", "name": "f", "size": 1}, {"is_external": True, "url_private": "u"}],
    "attachments": [{"text": "t", "fields": [{"title": "a", "value": "b"}]}],
    "blocks": [{"text": {"text": "t"}, "fields": [{"text": "f"}]}],
}
EVENT = {"type": "message", "channel": "C1", "ts": "3.000001"}
SLACK = [
    EVENT | WRITTEN | EXTRAS,
    EVENT | {"subtype": "message_changed", "message": WRITTEN | {"edited": {}}},
    EVENT | {"subtype": "message_deleted", "deleted_ts": "2.000001", "previous_message": WRITTEN},
    {
        "actions": [{"action_ts": "4.000001", "value": "key:0"}],
        "user": {"id": "U1"},
        "channel": {"id": "C1"},
        "message": WRITTEN,
    },
]
ANN = {"id": "2", "username": "ann"}
MESSAGE = {"id": "9", "channel_id": "3", "author": ANN, "content": "<@2>", "mentions": [ANN]}
RICH = {
    "attachments": [{"url": "u", "filename": "f", "size": 1}],
    "embeds": [{"title": "t", "fields": [{"name": "a", "value": "b"}]}],
    "poll": {"question": {"text": "q"}, "answers": [{"poll_media": {"text": "a"}}]},
    "message_snapshots": [{"message": {"content": "c", "sticker_items": [{"name": "s"}]}}],
}
PRESS = {"type": 3, "id": "10", "member": {"user": ANN}, "data": {"custom_id": "key:0"}}
DISCORD = {
    "MESSAGE_CREATE": MESSAGE | RICH | {"referenced_message": MESSAGE},
    "MESSAGE_UPDATE": MESSAGE | {"edited_timestamp": "2030-01-01T00:00:00+00:00"},
    "MESSAGE_DELETE_BULK": {"ids": ["9"], "channel_id": "3", "guild_id": "4"},
    "INTERACTION_CREATE": PRESS | {"message": MESSAGE},
}


class Api:
    async def call(self, method, **fields):
        return {"user": {"name": "ann"}, "messages": [WRITTEN]}


def from_slack(event):
    events = slack.Events(Api(), "UBOT", print)
    return asyncio.run((events.press if "actions" in event else events.arrival)(event))


def can_be_ordered(arrival):
    return bool(arrival.order) and all(type(number) is int for number in arrival.order)


def test_the_undamaged_events_are_read():
    arrivals = [*map(from_slack, SLACK)]
    arrivals += [discord.Events("1").arrivals(*each)[0] for each in DISCORD.items()]
    assert [one.kind for one in arrivals] == 2 * ["message", "edit", "deletion", "press"]


@seeded(40)
@given(damaged(SLACK))
def test_a_slack_event(event):
    arrival = None
    with suppress(*slack._MISSHAPEN):
        arrival = from_slack(event)
    assert arrival is None or (can_be_ordered(arrival) and isinstance(arrival.text, str))


@seeded(40)
@given(st.one_of(st.tuples(st.just(name), damaged([data])) for name, data in DISCORD.items()))
def test_a_discord_event(event):
    arrivals = []
    with suppress(*discord._MISSHAPEN):
        arrivals = discord.Events("1").arrivals(*event)
    assert all(can_be_ordered(one) and isinstance(one.text, str) for one in arrivals)
