import httpx
import pytest

from tests.adapters.on_pydantic_ai import model
from tests.adapters.script import Script, Use, until

ANN = {"authorization": "Bearer ann-session"}
BOB = {"authorization": "Bearer bob-session"}


@pytest.fixture
async def shop(example):
    bot = example("support_bot")

    def respond(request):
        order = request.of("user")[-1].split()[-1]
        return "".join(request.of("result")) or Use("refund", "r1", {"order": order})

    bot.support.model = model(Script(respond))
    transport = httpx.ASGITransport(bot.app)
    async with (
        bot.lifespan(bot.app),
        httpx.AsyncClient(transport=transport, base_url="http://shop/chat/v1") as bot.http,
    ):
        yield bot


async def ask_for_refund(http, order):
    sent = await http.post(
        "/conversations/ann/messages", json={"text": order, "id": "m"}, headers=ANN
    )
    assert sent.json()["sender"] == "ann"

    async def questions():
        status = await http.get("/conversations/ann", headers=ANN)
        return status.json()["lanes"]["main"]["questions"]

    return (await until(questions))[0]["id"]


@pytest.mark.parametrize(
    ("order", "answer", "state", "reply"),
    [
        ("A-1", "approve", "refunded", "Refunded A-1."),
        ("A-1", "deny", "delivered", "denied"),
        ("B-1", "approve", "delivered", "no such order"),
    ],
)
async def test_a_refund_needs_approval_and_the_users_own_order(shop, order, answer, state, reply):
    body = {"question": await ask_for_refund(shop.http, order), "answer": answer}
    assert shop.ORDERS["ann"] == {"A-1": "delivered"}
    await shop.http.post("/conversations/ann/answer", json=body, headers=ANN)
    message = await shop.http.get("/conversations/ann/messages/m?wait=30", headers=ANN)
    assert reply in message.json()["reply"]
    assert {"ann": {"A-1": state}, "bob": {"B-1": "delivered"}} == shop.ORDERS


@pytest.mark.parametrize("headers", [BOB, {}])
async def test_a_user_reaches_only_their_own_conversation(shop, headers):
    approval = {"question": await ask_for_refund(shop.http, "A-1"), "answer": "approve"}
    refused = [
        await shop.http.get("/conversations", headers=headers),
        await shop.http.get("/conversations/ann/transcript", headers=headers),
        await shop.http.post("/conversations/ann/messages", json={"text": "hi"}, headers=headers),
        await shop.http.post("/conversations/ann/answer", json=approval, headers=headers),
    ]
    assert [response.status_code for response in refused] == [403] * 4
