"""What Slack and Discord send, what they are sent, and the commands that all chats share."""

import asyncio
import html
import re
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from tests.parsers.inputs import TEXT, joined, seeded
from turnlane.doors.chat import Arrival, Formatted
from turnlane.doors.chat.chat import Chat
from turnlane.doors.chat.questions import buttons, how_to_answer
from turnlane.doors.discord import events as discord_events
from turnlane.doors.discord import sending as discord_sending
from turnlane.doors.slack import events as slack_events
from turnlane.doors.slack.sending import mrkdwn

MARKUP = (*"<>&|@#!*_`~\\[]() \n", "&lt;", "&amp;", "é", "🙂", "word", "<@UBOT>", "<@1>", "\n> ")
TYPED = joined(*MARKUP, most=12)
MARKDOWN = joined(
    *MARKUP,
    *("**", "```", "\n```py\n", "\n```\n", "\n\n", "\n- ", "<!channel>", "<https://a.example>"),
    *("[a|>](https://a.example/?a|b&c=>)", "](https://a.example)"),
    most=20,
)
LONG = joined(*MARKUP, "\n```py\n", "\n```\n", "x" * 970, "🙂" * 490, "*" * 990, "a b\n" * 240)


class Names:
    async def call(self, method, user):
        return {"user": {"name": "<Ann> &lt; co"}}


def from_slack(text):
    event = {"type": "message", "channel": "C1", "user": "U1", "ts": "1.000001", "text": text}
    return asyncio.run(slack_events.Events(Names(), "UBOT", print).arrival(event))


def from_discord(text):
    author, bot = {"id": "2", "username": "ann"}, {"id": "1", "username": r"\1 <@2>"}
    message = {"id": "9", "channel_id": "3", "guild_id": "4", "author": author, "mentions": [bot]}
    (arrival,) = discord_events.Events("1").arrivals("MESSAGE_CREATE", message | {"content": text})
    return arrival


def units(text):
    return len(text.encode("utf-16-le")) // 2


def squeezed(text):
    return "".join(text.split())


@seeded(40)
@given(TYPED)
def test_what_a_person_types_in_slack_survives_and_is_never_a_mention(typed):
    arrival = from_slack(html.escape(typed, quote=False))
    assert (arrival.text, arrival.typed, arrival.addressed) == (typed.strip(), typed.strip(), False)


@seeded(40)
@given(TYPED, TYPED)
def test_a_slack_mention_is_shown_as_a_name_and_is_no_part_of_a_command(before, after):
    arrival = from_slack("<@UBOT>".join(html.escape(one, quote=False) for one in (before, after)))
    assert arrival.text == f"{before}@<Ann> &lt; co{after}".strip()
    assert (arrival.typed, arrival.addressed) == ((before + after).strip(), True)


@seeded(40)
@given(TYPED)
def test_any_slack_markup_is_read_and_loses_no_word(raw):
    arrival = from_slack(f"{raw} end")
    assert arrival.addressed == bool(re.search(r"<@UBOT[>|]", raw)) and arrival.text.endswith("end")
    assert "|" in raw or arrival.text.count("word") == raw.count("word")


@seeded(40)
@given(TYPED)
def test_what_a_person_types_in_discord_survives_with_names_for_mentions(typed):
    arrival = from_discord(typed)
    assert arrival.text == typed.replace("<@1>", r"@\1 <@2>").strip("\n")
    assert arrival.typed == typed.replace("<@1>", "").strip()
    assert arrival.addressed == ("<@1>" in typed)


@seeded(50)
@given(MARKDOWN, st.integers(2, 60))
def test_a_reply_to_slack_pings_nobody_and_loses_no_text(source, most):
    whole = Formatted.from_markdown(source)
    parts = whole.split(most)
    assert squeezed("".join(part.text for part in parts)) == squeezed(whole.text)
    for part in parts:
        assert units(part.text) <= most
        shown = re.sub(r"<https?://[^<>|]*\|([^<>]*)>", r"\1", mrkdwn(part))
        assert "<" not in shown and ">" not in shown
        remaining = iter(shown.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
        assert all(character in remaining for character in part.text)


@seeded(50)
@given(LONG, st.booleans())
def test_a_reply_to_discord_fits_and_loses_no_text(source, is_markdown):
    parts = [part.text for part in discord_sending.messages(source, is_markdown)]
    assert all(part.strip() and units(part) <= 2000 for part in parts)
    if is_markdown:
        remaining = iter("".join(parts))
        assert all(character in remaining for character in squeezed(source))
    else:
        assert squeezed(re.sub(r"\\(.)", r"\1", "".join(parts))) == squeezed(source)


@seeded(50)
@given(joined("/", "!", "stop", "STOP", " ", "\n", "now", ".", "é", most=4), st.sampled_from("/!"))
def test_a_command_is_a_first_word_after_a_slash_or_all_that_follows_another_prefix(text, prefix):
    arrival = Arrival(id="1", destination="d", text=text)
    command = Chat(None, SimpleNamespace(command_prefix=prefix), "door", arrival).command
    first, *rest = text.split() or [""]
    is_marked = text[:1] == "/" or (text[:1] == prefix and not rest)
    assert command == (first[1:].lower() if is_marked and first[1:].isalpha() else None)


@seeded(40)
@given(TEXT, st.lists(TEXT, unique=True, max_size=7))
def test_buttons_fit_and_every_option_is_shown_whole_somewhere(id, options):
    platform = SimpleNamespace(buttons=5, label_characters=75, command_prefix="/")
    question = SimpleNamespace(id=id, options=options, job=None)
    labels, listed = buttons(question, platform), how_to_answer(question, platform)
    assert len(labels) == (len(options) if len(options) <= 5 else 0)
    assert all(len(key.encode()) <= 36 and len(label) <= 75 for key, label in labels.items())
    assert all(option in labels.values() or f"• {option}" in listed for option in options)
    another = SimpleNamespace(id=id + "2", options=options)
    assert labels.keys().isdisjoint(buttons(another, platform))
