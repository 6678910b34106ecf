"""The stated limits, and the codes of refusals."""

import pytest

import turnlane
from tests.support.agents import echo
from tests.support.story import code, codes, items, lane, say
from turnlane import Inbox, Policy, Reply, TurnlaneError, escape_id

MIB = 2**20
ODD_TEXT = "\ufeffnul\x00 \r\n tab\t 'quote\" \\u0000 %s $1 ; -- \U0001f9d1\u200d\U0001f680 \uffff "
UNFIT_IDS = ["", ".", "...", "a/b", "a\nb", "a\x00", "a\x7f", "x" * 257, "é" * 129, "\ud800", 7]


def nested(levels):
    return {"a": nested(levels - 1)} if levels > 1 else {"a": 1}


def file(size):
    return {"media_type": "application/octet-stream", "data": b"\x01" * size}


async def test_any_valid_unicode_comes_back_exactly_from_everywhere(rig):
    async def agent(turn):
        async def work():
            return {ODD_TEXT: ODD_TEXT}

        await turn.stream(ODD_TEXT)
        await turn.emit("note", ODD_TEXT)
        return Reply(turn.text, data=await turn.step("work", work, input=ODD_TEXT))

    inbox = await rig.open(agent, "attended")
    done = await inbox.wait(await inbox.send("c", ODD_TEXT, meta={ODD_TEXT: ODD_TEXT}))
    assert (done.text, done.reply, done.meta) == (ODD_TEXT, ODD_TEXT, {ODD_TEXT: ODD_TEXT})
    assert (await inbox.transcript("c")).items[1].data == {ODD_TEXT: ODD_TEXT}
    await rig.clock.settle()
    assert rig.sent() == [ODD_TEXT]


async def test_an_error_whose_message_cannot_be_stored_as_it_is_still_ends_the_turn(rig, agent):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    await (await agent.next()).end(ValueError("nul \x00 and half \ud800 a pair" + "x" * 2 * MIB))
    assert "half" in (await lane(inbox)).turn.error


async def test_text_is_limited_to_a_mebibyte_of_utf8(rig):
    inbox = await rig.open()
    assert (await inbox.send("c", "é" * (MIB // 2), id="m")).text == "é" * (MIB // 2)
    assert await code(inbox.send("c", "é" * (MIB // 2) + "x")) == "too_large"
    assert await code(inbox.edit("c", "m", text="x" * (MIB + 1))) == "too_large"


async def test_attachments_are_limited_to_25_mebibytes_a_message(rig):
    inbox = await rig.open()
    sent = await inbox.send("c", attachments=[file(24 * MIB), file(MIB)])
    assert await sent.attachments[0].read() == file(24 * MIB)["data"]
    assert await code(inbox.send("c", attachments=[file(24 * MIB), file(MIB + 1)])) == "too_large"


async def test_meta_is_limited_in_size_and_depth(rig):
    inbox = await rig.open()
    assert (await inbox.send("c", "a", meta=nested(32))).meta == nested(32)
    assert await code(inbox.send("c", "a", meta=nested(33))) in ("invalid", "too_large")
    assert await code(inbox.send("c", "a", meta={"a": "x" * (64 * 1024 - 8)})) == "ok"
    assert await code(inbox.send("c", "a", meta={"a": "x" * 64 * 1024})) == "too_large"


async def test_ids_that_do_not_fit_are_invalid_in_every_position(rig):
    inbox = await rig.open()
    for unfit in UNFIT_IDS:
        refused = await codes(
            inbox.send(unfit, "a"),
            inbox.send("c", "a", id=unfit),
            inbox.send("c", "a", lane=unfit),
            inbox.push("c", unfit, "e", "a"),
            inbox.status(unfit),
            inbox.stop("c", lane=unfit),
        )
        assert refused == ["invalid"] * 6, unfit
    assert (await inbox.conversations()).items == []


async def test_odd_ids_that_fit_stay_distinct(rig):
    inbox = await rig.open(echo, "attended")
    fitting = ["a", "A", "a ", "é" * 128, "x" * 256, "a%", "a_", "'; --", ".a", "1", "01", "1.0"]
    for id in fitting + [escape_id(unfit) for unfit in UNFIT_IDS]:
        sent = await inbox.send(id, id, id=id, lane=id)
        assert not sent.duplicate
        assert (await inbox.wait(sent)).reply == f"re: {id}"


async def test_malformed_commands_are_invalid_and_change_nothing(rig):
    inbox = await rig.open()
    await say(inbox, "a")
    before = await inbox.status("c")
    refused = await codes(
        inbox.send("c"),
        inbox.send("c", ""),
        inbox.send("c", b"bytes"),
        inbox.send("c", "half \ud800 a pair"),
        inbox.send("c", "a", mode="soon"),
        inbox.send("c", "a", sender=7),
        inbox.send("c", "a", meta=[1]),
        inbox.send("c", "a", meta={"a": float("nan")}),
        inbox.send("c", "a", meta={"a": object()}),
        inbox.send("c", attachments=[{"media_type": "text/plain"}]),
        inbox.send("c", attachments=[{"data": b"no type"}]),
        inbox.send("c", attachments=[{"media_type": "text/plain", "data": "not base64!"}]),
        inbox.send("c", attachments=["a string"]),
        inbox.edit("c", "a", text=""),
        inbox.stop("c", queue="drop"),
        inbox.resolve("c", "s", "maybe"),
        inbox.set_policy("c", window=-1),
        inbox.set_policy("c", windwo=1),
        inbox.set_policy("c", preset="careful"),
        inbox.transcript("c", limit=0),
        inbox.transcript("c", limit=1001),
        inbox.turns("c", state="asleep"),
        inbox.conversations(state="asleep"),
        inbox.message("c", "a", wait=-1),
    )
    assert refused == ["invalid"] * len(refused)
    assert await inbox.status("c") == before


async def test_what_does_not_exist_is_not_found(rig):
    inbox = await rig.open()
    await say(inbox, "a")
    refused = await codes(
        *(call("ghost") for call in (inbox.status, inbox.transcript, inbox.turns, inbox.reset)),
        *(call("c", "ghost") for call in (inbox.message, inbox.withdraw, inbox.send_now)),
        inbox.edit("c", "ghost", text="b"),
        inbox.move("c", "a", before="ghost"),
        inbox.resolve("c", "ghost", "done"),
        inbox.answer("c", "ghost", "yes"),
        inbox.attachment("c", "ghost"),
    )
    assert refused == ["not_found"] * len(refused)


@pytest.mark.parametrize("reply", [7, b"bytes", "half \ud800", Reply("a", data=object())], ids=type)
async def test_a_reply_that_cannot_be_stored_is_the_agents_error(rig, agent, reply):
    inbox = await rig.open(agent, "attended")
    await say(inbox, "a")
    await (await agent.next()).end(reply)
    assert (await lane(inbox)).turn.cause == "error"
    assert "reply" not in dict(await items(inbox))


def test_a_wrong_set_up_is_named_at_once(tmp_path):
    def blocking(turn):
        return "no"

    with pytest.raises(TurnlaneError, match="async"):
        Inbox(tmp_path / "db", blocking)
    with pytest.raises(TurnlaneError, match="careful"):
        Inbox(tmp_path / "db", policy="careful")
    with pytest.raises(TurnlaneError, match="concurrency"):
        Inbox(tmp_path / "db", concurrency=0)
    with pytest.raises(TurnlaneError, match="retention"):
        Inbox(tmp_path / "db", retention=3599)
    with pytest.raises(TurnlaneError, match="windwo"):
        Policy("attended", windwo=1)


def test_each_code_has_an_exported_error_with_the_status_that_http_gives():
    exported = [each for each in vars(turnlane).values() if isinstance(each, type)]
    statuses = {each.code: each.status for each in exported if issubclass(each, TurnlaneError)}
    conflicts = ["id_conflict", "already_read", "not_resumable", "recovery_required", "stale"]
    expected = dict.fromkeys(conflicts, 409) | {
        "invalid": 400,
        "unauthorized": 401,
        "forbidden": 403,
        "not_found": 404,
        "too_large": 413,
        "queue_full": 429,
        "store_unavailable": 503,
        "shutting_down": 503,
    }
    assert expected.items() <= statuses.items()
