import httpx
import pytest

from tests.adapters.on_pydantic_ai import model
from tests.adapters.script import Script, Use, until

ANN = {"cookie": "session=ann-session"}
BOB = {"cookie": "session=bob-session"}
STAFF = {"cookie": "session=staff-session"}


@pytest.fixture
async def shop(example):
    bot = example("support_bot")

    def respond(request):
        role, said = request.lines[-1]
        if role == "user" and said.endswith("-1"):
            return Use("request_refund", "r1", {"order": said.split()[-1]})
        if role == "user" and said.endswith("a person"):
            return Use("escalate", "e1", {"reason": "Ann asks for a person."})
        return said.splitlines()[-1]

    bot.support.model = model(Script(respond))
    transport = httpx.ASGITransport(bot.app)
    async with (
        bot.lifespan(bot.app),
        httpx.AsyncClient(transport=transport, base_url="http://shop/chat/v1") as bot.http,
    ):
        await bot.inbox.set_policy("ann", window=0)
        yield bot


async def chat(http, text):
    sent = await http.post("/conversations/ann/messages", json={"text": text}, headers=ANN)
    path = f"/conversations/ann/messages/{sent.json()['id']}?wait=30"
    return (await http.get(path, headers=ANN)).json()["reply"]


async def ask_for_refund(http):
    async def questions():
        status = await http.get("/conversations/ann", headers=STAFF)
        return status.json()["lanes"]["main"]["questions"]

    assert "staff have been asked" in await chat(http, "Refund A-1")
    return (await until(questions))[0]["id"]


@pytest.mark.parametrize(
    ("answer", "state", "told"),
    [("approve", "refunded", "Refunded A-1."), ("deny", "delivered", "denied the refund")],
)
async def test_a_refund_waits_for_the_staff_while_the_customer_chats_on(shop, answer, state, told):
    async def is_told():
        items = (await shop.http.get("/conversations/ann/transcript", headers=ANN)).json()["items"]
        return items[-1]["kind"] == "reply" and told in items[-1]["text"]

    body = {"question": await ask_for_refund(shop.http), "answer": answer}
    assert await chat(shop.http, "Meanwhile, hello.") == "Meanwhile, hello."
    assert shop.ORDERS["ann"] == {"A-1": "delivered"}
    await shop.http.post("/conversations/ann/answer", json=body, headers=STAFF)
    await until(is_told)
    assert {"ann": {"A-1": state}, "bob": {"B-1": "delivered"}} == shop.ORDERS


async def test_a_customer_cannot_approve_a_refund_or_ask_for_anothers(shop):
    approval = {"question": await ask_for_refund(shop.http), "answer": "approve"}
    refused = await shop.http.post("/conversations/ann/answer", json=approval, headers=ANN)
    assert refused.status_code == 403
    assert "no such order" in await chat(shop.http, "Refund B-1")


async def test_the_staff_take_over_through_a_deploy_and_hand_back(shop):
    async def as_staff(path, **body):
        return (await shop.http.post(f"/conversations/ann/{path}", json=body, headers=STAFF)).json()

    async def write(text):
        body = {"id": text, "text": text}
        return await shop.http.post("/conversations/ann/messages", json=body, headers=ANN)

    assert "will take over" in await chat(shop.http, "I want a person")
    assert (await write("Hello?")).json()["waiting_for"] == "operator"
    await shop.inbox.__aexit__()
    await shop.inbox.__aenter__()
    takeover = (await as_staff("take-over"))["takeover"]
    assert (takeover["by"], takeover["reason"]) == ("Sam", "Ann asks for a person.")
    await write("Thanks.")
    await as_staff("posts", text="Sam here.", through="Hello?")
    await as_staff("hand-back")
    replies = [(await shop.inbox.message("ann", id, wait=30)).reply for id in ("Hello?", "Thanks.")]
    assert replies == ["Sam here.", "Thanks."]


async def test_a_customer_cannot_open_lanes_delete_or_see_the_console(shop):
    refused = [
        await shop.http.post(
            "/conversations/ann/messages", json={"text": "hi", "lane": "other"}, headers=ANN
        ),
        await shop.http.delete("/conversations/ann", headers=ANN),
        await shop.http.get("http://shop/chat/", headers=ANN),
    ]
    assert [response.status_code for response in refused] == [403] * 3
    console = await shop.http.get("http://shop/sign-in/staff-session", follow_redirects=True)
    assert (console.status_code, "<title>" in console.text) == (200, True)


@pytest.mark.parametrize("headers", [BOB, {}])
async def test_a_user_reaches_only_their_own_conversation(shop, headers):
    refused = [
        await shop.http.get("/conversations", headers=headers),
        await shop.http.get("/conversations/ann/transcript", headers=headers),
        await shop.http.post("/conversations/ann/messages", json={"text": "hi"}, headers=headers),
    ]
    assert [response.status_code for response in refused] == [403] * 3


async def test_asking_twice_puts_one_question_to_the_staff(shop):
    await ask_for_refund(shop.http)
    assert "asked already" in await chat(shop.http, "Please, A-1")
    assert len((await shop.inbox.status("ann")).jobs) == 1
