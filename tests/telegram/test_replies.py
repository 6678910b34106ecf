"""What goes out: formatting, long replies, files, flood waits and refusals."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.agents import echo
from tests.telegram.fake import ANN, BOB, GROUP, Refusal, check_message, until
from turnlane import Reply
from turnlane.doors.chat import Formatted
from turnlane.doors.telegram.sending import entities as entities_of


def replying(reply):
    async def agent(turn):
        return reply

    return agent


def marked(text, entities):
    """Each entity's type with the text that it covers."""
    raw = text.encode("utf-16-le")
    return [
        (e["type"], raw[2 * e["offset"] : 2 * (e["offset"] + e["length"])].decode("utf-16-le"))
        for e in entities
    ]


async def test_a_long_reply_goes_on_from_the_part_that_met_a_flood_wait(telegram, start):
    def flood_the_second(method, fields):
        if method == "sendMessage" and len(telegram.called(method)) == 2:
            raise telegram.flood(ANN["id"], 2)

    text = "\n\n".join(f"Paragraph {n:03} 🙂 {'word ' * 16}ends." for n in range(90))
    assert len(text) > 9000
    telegram.intercept = flood_the_second
    await start(replying(text))
    telegram.write("go")
    parts = await telegram.said(3)
    assert "".join(parts) == text
    assert all(part.startswith("Paragraph") for part in parts)
    assert (len(telegram.called("sendMessage")), telegram.too_soon) == (4, 0)


async def test_markdown_becomes_entities(telegram, start):
    await start(replying("🙂 **bold** <i> & [a link](https://example.com)\n\n```py\nx = 1\n```"))
    telegram.write("go")
    (text,) = await telegram.said(1)
    assert text == "🙂 bold <i> & a link\n\nx = 1"
    entities = telegram.sent[0]["entities"]
    assert marked(text, entities) == [("bold", "bold"), ("text_link", "a link"), ("pre", "x = 1")]
    assert (entities[1]["url"], entities[2]["language"]) == ("https://example.com", "py")


async def test_refused_formatting_falls_back_to_plain_text(telegram, start):
    def refuse_links(method, fields):
        if any(entity["type"] == "text_link" for entity in fields.get("entities", ())):
            raise Refusal(400, "Bad Request: wrong HTTP URL")

    telegram.intercept = refuse_links
    await start(replying(f"**{'a' * 4000}**\n\n{'b' * 200} [see](http://localhost/x)"))
    telegram.write("go")
    assert await telegram.said(2) == ["a" * 4000 + "\n\n", "b" * 200 + " see (http://localhost/x)"]
    assert ["entities" in sent for sent in telegram.sent] == [True, False]


async def test_files_follow_the_text(telegram, start):
    def refuse_tall(method, fields):
        if method == "sendPhoto" and fields["photo"][0] == "tall.png":
            raise Refusal(400, "Bad Request: PHOTO_INVALID_DIMENSIONS")

    telegram.intercept = refuse_tall
    files = [
        {"media_type": "image/png", "name": "chart.png", "data": b"\x89PNG"},
        {"media_type": "image/png", "name": "tall.png", "data": b"tall"},
        {"media_type": "text/html", "url": "https://example.com/report"},
    ]
    await start(replying(Reply("Here.", attachments=files)))
    telegram.write("go")
    await until(lambda: len(telegram.sent) == 4)
    assert [s.get("text") or s.get("photo") or s["document"] for s in telegram.sent] == [
        "Here.",
        ("chart.png", b"\x89PNG"),
        ("tall.png", b"tall"),
        "https://example.com/report",
    ]
    assert [sent["method"] for sent in telegram.sent[1:3]] == ["sendPhoto", "sendDocument"]


async def test_a_reply_too_long_for_a_chat_goes_as_a_file(telegram, start):
    await start(replying("long " * 30_000))
    telegram.write("go")
    (sent,) = await until(lambda: telegram.sent)
    assert sent["document"] == ("reply.md", b"long " * 30_000)


async def test_an_empty_reply_sends_nothing(telegram, start, agent):
    inbox = await start(agent)
    for reply in (" \n", "words"):
        telegram.write("go")
        await (await agent.next()).end(reply)
    assert await telegram.said(1) == ["words"]
    assert (await inbox.status("telegram:11")).outbox.failed == 0


async def test_a_blocked_bot_and_a_stuck_chat_stop_nothing_else(telegram, start):
    def refuse(method, fields):
        if fields.get("chat_id") == ANN["id"]:
            raise Refusal(403, "Forbidden: bot was blocked by the user")
        if fields.get("chat_id") == GROUP["id"]:
            raise Refusal(502, "Bad Gateway")

    async def given_up():
        return (await inbox.status("telegram:11")).outbox.failed

    telegram.intercept = refuse
    inbox = await start(echo)
    telegram.write("blocked")
    telegram.write("@LaneBot stuck", ANN, GROUP)
    await until(lambda: len(telegram.called("sendMessage")) >= 2)
    telegram.write("fine", BOB)
    assert await telegram.said(1) == ["re: fine"]
    assert await until(given_up) == 1
    telegram.intercept = lambda method, fields: None
    assert await telegram.said(2) == ["re: fine", "re: @LaneBot stuck"]


async def test_a_reply_follows_a_group_that_became_a_supergroup(telegram, start):
    def moved(method, fields):
        if fields.get("chat_id") == -5:
            raise Refusal(400, "Bad Request: group chat was upgraded", migrate_to_chat_id=-1005)

    telegram.intercept = moved
    await start(echo)
    telegram.write("@LaneBot hi", ANN, {"id": -5, "type": "group"})
    await telegram.said(1)
    assert telegram.sent[0]["chat_id"] == -1005


@pytest.mark.parametrize(
    ("source", "text", "entities"),
    [
        ("# Title\n3. a\n4. b\n   - c", "Title\n\n3. a\n4. b\n    • c", [("bold", "Title")]),
        ("> a\n> > *b*", "a\n\nb", [("blockquote", "a\n\nb"), ("italic", "b")]),
        ("**a `b` c**", "a b c", [("bold", "a "), ("code", "b"), ("bold", " c")]),
        ("[main](src/main.py)", "main (src/main.py)", []),
        ("[me](tg://user?id=1)", "me (tg://user?id=1)", []),
        ("a|b\n-|-\n1|2", "a|b\n-|-\n1|2", [("pre", "a|b\n-|-\n1|2")]),
        ("snake_case_name, 2 * 3, **open", "snake_case_name, 2 * 3, **open", []),
        ("42.", "42. ", []),
        ("[only]: http://a.example", "[only]: http://a.example", []),
        (">" * 200 + " deep", ">" * 200 + " deep", []),
    ],
)
def test_markdown_keeps_its_words(source, text, entities):
    formatted = Formatted.from_markdown(source)
    assert (formatted.text, marked(formatted.text, entities_of(formatted))) == (text, entities)


def test_a_code_block_stays_code_across_a_cut():
    parts = Formatted.from_markdown("```py\n" + "x = 1\n" * 1000 + "```").split(4096)
    assert len(parts) == 2
    assert all(marked(part.text, entities_of(part)) == [("pre", part.text)] for part in parts)


PIECES = ["*", "**", "`", "~~", "\n", "\n\n", "> ", "- ", "1. ", "# ", "```\n", "[", "![", "|", " "]
PIECES += ["](http://a.example)", "](b)", "<http://c.example>", "word", "🙂" * 700, "*a* " * 60]


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_markdown_makes_messages_that_telegram_accepts_and_loses_nothing(source):
    formatted = Formatted.from_markdown(source)
    for whole in (formatted, formatted.plain(), Formatted(source)):
        parts = whole.split(4096)
        for part in parts:
            check_message(part.text, entities_of(part))
        assert "".join("".join(part.text for part in parts).split()) == "".join(whole.text.split())
