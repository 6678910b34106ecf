"""However a model's response ends, the person sees the same on every stack."""

import pytest

from tests.adapters.provider.rules import OUTPUT_TOKENS
from tests.adapters.script import (
    SOME_STACKS,
    End,
    Refuse,
    Script,
    Think,
    Use,
    build,
    chat,
    failure,
    lane,
    notices,
    until,
)

TOO_LONG = [
    Refuse(400, code="context_length_exceeded", message="The context window is exceeded."),
    Refuse(400, "This model's maximum context length is 8 tokens.", inside=True),
    Refuse(429, "Request too large for m on tokens per min (TPM): Limit 30000, Requested 40000."),
    Refuse(400, "input length and `max_tokens` exceed context limit: 9 + 8 > 10"),
    Refuse(400, "The input token count (9) exceeds the maximum number of tokens allowed (8)."),
    Refuse(400, "request exceeds the available context size", code="exceed_context_size_error"),
    Refuse(413, "Request exceeds the maximum allowed number of bytes."),
]
INSIDE = [False, True, "flat", "failed"]


@pytest.fixture
def written():
    return []


@pytest.fixture
def write(written):
    async def write(text: str = "") -> str:
        written.append(text)
        return "written"

    return write


def forms(stack):
    """Responses has three events for an error in its stream, and the others have one."""
    return INSIDE if stack.endswith("responses") else INSIDE[:2]


async def waiting(inbox):
    async def ended():
        now = await lane(inbox)
        return now.turn and now.state != "running" and now

    now = await until(ended)
    assert (now.state, now.waiting_for) == ("waiting", "retry"), now.turn.error
    return now


async def test_each_providers_word_for_too_long_is_understood(stack, serve):
    inner = [Refuse(400, "prompt is too long", None, "context_length_exceeded", f) for f in INSIDE]
    refusals = TOO_LONG + inner[1 : len(forms(stack))]
    script = Script(*(part for refusal in refusals for part in ("ok", "ok", refusal, "fits")))
    inbox = await serve(build(stack, script))
    for refusal in refusals:
        assert [await chat(inbox, text) for text in "abc"] == ["ok", "ok", "fits"], refusal
        assert script.requests[-1].of("user") == ["b", "c"], refusal
        await inbox.reset("c")


async def test_a_passing_fault_makes_the_turn_wait(stack, serve):
    faults = [(Refuse(s, inside=form), 5) for s in (429, 500, 503) for form in forms(stack)]
    faults += [(Refuse(429, retry_after=90), 90), (Refuse(429, retry_after="soon"), 5)]
    faults += [(End("hang up"), 5), (["Half", End("hang up")], 5), (["Half", End("early")], 1)]
    script = Script(*(fault for fault, _ in faults))
    inbox = await serve(build(stack, script))
    for number, (fault, delay) in enumerate(faults, 1):
        message = await inbox.send("c", "hi")
        now = await waiting(inbox)
        assert (now.due - message.created).total_seconds() >= delay, fault
        assert len(script.requests) == number
        await inbox.stop("c")


async def test_a_lasting_fault_is_an_error_that_names_it(stack, serve, caplog):
    causes = {
        "API key": (401, "Incorrect API key provided: sk-abc", None, None),
        "quota": (429, "no", None, "insufficient_quota"),
        "no such model": (404, "no", None, None),
        "top_q": (400, "Unknown parameter: top_q", None, None),
    }
    faults = [(cause, Refuse(*said, f)) for cause, said in causes.items() for f in forms(stack)]
    inbox = await serve(build(stack, Script(*(fault for _, fault in faults))))
    for cause, fault in faults:
        assert cause in await failure(inbox, "hi"), fault
        await inbox.reset("c")
    assert "sk-abc" not in caplog.text


@pytest.mark.parametrize("arguments", ['{"text": "the first ha', '{"text": "whole"}'])
async def test_no_call_of_a_response_that_was_cut_runs(stack, serve, write, written, arguments):
    script = Script(["Writing.", Use("write", "w1", arguments), End("cut")], "ok")
    inbox = await serve(build(stack, script, write))
    assert await chat(inbox, "go") == "Writing."
    assert await chat(inbox, "again") == "ok"
    assert (written, script.requests[1].of("call")) == ([], [])
    assert ["length limit" in notice for notice in await notices(inbox)] == [True]


async def test_the_person_is_told_of_an_answer_that_is_not_whole(stack, serve):
    endings = [
        (["Half", End("cut")], "Half", "length limit"),
        ([Think("Let me"), End("cut")], "", "length limit"),
        ([End("refused")], "", "declined"),
        ([], "", "no answer"),
        ([End("filtered")], "", "declined"),
        ([" \n"], "", "no answer"),
        ([Think("Nothing to add.")], "", "no answer"),
    ]
    script = Script(*(response for response, _, _ in endings), "Fine.")
    inbox = await serve(build(stack, script))
    for number, (response, reply, told) in enumerate(endings, 1):
        assert await chat(inbox, f"ask {number}") == reply, response
        so_far = await notices(inbox)
        assert (len(so_far), len(script.requests)) == (number, number), response
        assert told in so_far[-1], response
    assert await chat(inbox, "last") == "Fine."
    sent = "\n".join(script.requests[-1].of("user"))
    assert [f"ask {number}" in sent for number in range(1, 8)] == [1, 1, 0, 1, 0, 1, 1]


@pytest.mark.parametrize("stack", ["pydantic_ai:chat", "langgraph:chat", "openai_agents:responses"])
async def test_a_request_that_a_filter_declines_is_a_refusal(stack, serve):
    inbox = await serve(build(stack, Script(Refuse(400, code="content_filter"), "ok")))
    assert [await chat(inbox, text) for text in "ab"] == ["", "ok"]
    assert ["declined" in notice for notice in await notices(inbox)] == [True]


@pytest.mark.parametrize("stack", SOME_STACKS)
async def test_silence_after_an_event_needs_no_notice(stack, serve):
    inbox = await serve(build(stack, script := Script([], "ok")))
    await inbox.push("c", "editor", "e1", "saved")
    await until(lambda: _has_ended(inbox))
    assert (await notices(inbox), len(script.requests)) == ([], 1)


async def _has_ended(inbox):
    now = (await inbox.status("c")).lanes.get("main")
    return now and now.turn and now.turn.state == "completed"


async def test_a_malformed_call_is_refused_and_spoils_nothing(stack, serve, write, written):
    arguments = '{"text": oops}'
    calls = [Think("Two."), Use("write", "w1", arguments), Use("write", "w2", {"text": "good"})]
    script = Script(calls, "Sorry.", "ok")
    inbox = await serve(build(stack, script, write))
    assert [await chat(inbox, text) for text in "ab"] == ["Sorry.", "ok"]
    assert written == ["good"]
    for request in script.requests[1:]:
        assert sorted("JSON" in result for result in request.of("result")) == [False, True]


async def test_half_a_surrogate_pair_is_replaced_and_a_split_pair_is_joined(stack, serve, write):
    call = Use("write", "w1", {"text": "x"})
    script = Script([Think("\ud83d"), "A \ud83d.", call], ["B \ud83d", "\ude00 \udc00"], "ok")
    inbox = await serve(build(stack, script, write))
    assert await chat(inbox, "go") == "A \ufffd.\n\nB \U0001f600 \ufffd"
    assert await chat(inbox, "again") == "ok"


async def test_text_before_a_call_is_in_the_reply_as_it_was_streamed(stack, serve, write):
    script = Script(["Let me look.", Use("write", "w1")], ["\n", Use("write", "w2")], "Done.")
    inbox = await serve(build(stack, script, write))
    assert await chat(inbox, "go") == "Let me look.\n\nDone."


async def test_a_replayed_response_is_counted_once(stack, serve, write):
    script = Script(Use("write", "w1"), Refuse(503, retry_after=0.01), "Done.")
    inbox = await serve(build(stack, script, write))
    await chat(inbox, "x" * 400)
    turn = (await lane(inbox)).turn
    assert turn.attempt == 2
    assert (turn.usage.input_tokens, turn.usage.output_tokens) == (101 + 104, 2 * OUTPUT_TOKENS)
