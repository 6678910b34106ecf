"""What a customer and an operator may each do with questions, timers and jobs."""

from urllib.parse import quote

import httpx
import pytest

from tests.http.agents import scripted
from tests.workers.fleet import until
from turnlane import Access, Inbox


@pytest.fixture
async def inbox(tmp_path):
    async with Inbox(tmp_path / "chat.db", scripted, policy="attended", grace=0.1) as opened:
        yield opened


@pytest.fixture
def as_user(inbox):
    async def authorize(request, conversation):
        """As loose as an application might be: a user has every id that begins with their name."""
        user = request.headers["user"]
        if user == "root" or (conversation or "").startswith(user):
            return Access(sender=user, operator=user == "root")
        return None

    transport = httpx.ASGITransport(inbox.asgi(authorize=authorize))
    return lambda user: httpx.AsyncClient(
        transport=transport, base_url="http://shop.example/v1/conversations", headers={"user": user}
    )


async def question_after(inbox, text):
    async def questions():
        return (await inbox.status("ann")).lanes["main"].questions

    await inbox.send("ann", text)
    return (await until(questions))[0]


@pytest.mark.parametrize("text", ["approve", "join approve"])
async def test_a_customer_neither_sees_nor_answers_an_operators_question(inbox, as_user, text):
    question, ann = await question_after(inbox, text), as_user("ann")
    body = {"question": question.id, "answer": "yes"}
    refused = await ann.post("/ann/answer", json=body)
    assert (refused.status_code, refused.json()["error"]["code"]) == (403, "forbidden")
    status = await ann.get("/ann")
    assert status.json()["lanes"]["main"]["state"] in ("asking", "joining")
    assert "secret" in (await as_user("root").get("/ann")).text
    await as_user("root").post("/ann/answer", json=body | {"by": "eve"})
    assert "secret" not in status.text + (await ann.get("/ann/turns")).text
    assert (await inbox.turns(question.job or "ann")).items[0].questions[0].by == "eve"


async def test_a_customers_answer_is_signed_with_their_own_name(inbox, as_user):
    question = await question_after(inbox, "join ask")
    body = {"question": question.id, "answer": "yes", "by": "the manager"}
    assert (await as_user("ann").post("/ann/answer", json=body)).status_code == 200
    assert (await inbox.turns(question.job)).items[0].questions[0].by == "ann"


async def test_a_customer_may_cancel_their_job_but_not_read_it_or_write_to_it(inbox, as_user):
    job, ann = quote((await question_after(inbox, "spawn ask")).job), as_user("ann")
    refused = [
        await ann.get(f"/{job}/transcript"),
        await ann.post(f"/{job}/messages", json={"text": "x"}),
    ]
    assert [each.status_code for each in refused] == [403, 403]
    await inbox.send("bob", "hi")
    assert (await as_user("bob").post(f"/bob/jobs/{job}/cancel")).status_code == 404
    assert (await ann.post(f"/ann/jobs/{job}/cancel")).json()["jobs"] == []


async def test_only_an_operator_sets_a_timer_and_the_customer_may_cancel_it(inbox, as_user):
    body, path = {"text": "Tea.", "at": "2099-01-01T09:00:00+01:00"}, "/ann/timers/tea%20time"
    assert (await as_user("ann").put(path, json=body)).status_code == 403
    timer = (await as_user("root").put(path, json=body)).json()
    assert (timer["name"], timer["due"]) == ("tea time", "2099-01-01T08:00:00Z")
    assert [(await as_user("ann").delete(path)).status_code for _ in range(2)] == [204, 204]
    assert (await inbox.status("ann")).timers == []
