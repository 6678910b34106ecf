"""A support bot inside an existing FastAPI app.

Each customer reaches only their own conversation. A refund is a job that waits for the staff's
approval, through any number of deploys, while the customer chats on. A customer who asks for a
person gets one: the staff take over in the console, write as themselves, and hand back.

    pip install ".[pydantic-ai]" fastapi
    export OPENAI_API_KEY=...
    uvicorn examples.support_bot:app

    chat=http://127.0.0.1:8000/chat/v1/conversations/ann
    curl $chat/messages -b session=ann-session --json '{"text": "Refund A-1"}'
    curl $chat/messages -b session=ann-session --json '{"text": "I want a person"}'
    curl $chat/transcript -b session=ann-session

The staff open http://127.0.0.1:8000/sign-in/staff-session.
"""

import json
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from fastapi.responses import RedirectResponse
from pydantic_ai import Agent, RunContext

from turnlane import Access, Inbox, NoAnswer, Turn
from turnlane.agents.pydantic_ai import adapt
from turnlane.tools import Escalation

# These stand for the app's own sessions and database.
CUSTOMERS = {"ann-session": "ann", "bob-session": "bob"}
STAFF = {"staff-session": "Sam"}
ORDERS = {"ann": {"A-1": "delivered"}, "bob": {"B-1": "delivered"}}

THREE_DAYS_S = 3 * 24 * 3600

support = Agent(
    "openai:gpt-5-mini",
    deps_type=Turn,
    instructions="Help the customer with their orders.",
    defer_model_check=True,
)


# A conversation is named after its customer, so the tools act for that customer and no other.
@support.tool
async def list_orders(ctx: RunContext[Turn]) -> dict[str, str]:
    """The customer's orders, each with its state."""
    return ORDERS[ctx.deps.conversation]


@support.tool
async def request_refund(ctx: RunContext[Turn], order: str) -> str:
    """Ask the staff to refund one of the customer's orders."""
    customer = ctx.deps.conversation
    if ORDERS[customer].get(order) != "delivered":
        return "The customer has no such order to refund."
    if any(job.name == f"refund {order}" for job in (await inbox.status(customer)).jobs):
        return "The staff have been asked already."
    task = json.dumps({"customer": customer, "order": order})
    await ctx.deps.spawn(f"refund {order}", task, agent="refunds")
    return "The staff have been asked. You will be told what they decide."


async def refunds(turn: Turn) -> str:
    """The job. Its reply reaches the support agent as an event."""
    task = json.loads(turn.text)
    customer, order = task["customer"], task["order"]

    async def pay_back() -> bool:
        # Give a payment provider the key f"refund {order}", so that no order is refunded twice.
        was, ORDERS[customer][order] = ORDERS[customer][order], "refunded"
        return was != "refunded"

    question, options = f"Refund {order} to {customer}?", ["approve", "deny"]
    try:
        answer = await turn.ask(
            "refund", question, options, THREE_DAYS_S, data=task, audience="operator"
        )
    except NoAnswer:
        return f"Nobody decided on the refund of {order} in time."
    if answer == "deny":
        return f"The staff denied the refund of {order}."
    if not await turn.step("refund", pay_back, if_uncertain="rerun"):
        return f"{order} had already been refunded."
    return f"Refunded {order}."


agent = adapt(support, deps=lambda turn: turn, rerun=["list_orders", "request_refund"])
inbox = Inbox("support.db", agent, agents={"refunds": refunds}, tools=[Escalation()])


async def authorize(request: Request, conversation: str | None) -> Access | None:
    session = request.cookies.get("session", "")
    if session in STAFF:
        return Access(sender=STAFF[session], operator=True)
    if session in CUSTOMERS and CUSTOMERS[session] == conversation:
        return Access(sender=conversation, allow=["read", "send", "answer"], lanes=["main"])
    return None


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with inbox:
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/chat", inbox.asgi(authorize=authorize))


@app.get("/sign-in/{session}")
async def sign_in(session: str) -> RedirectResponse:
    """Stands for the app's own sign-in, and leads to the console."""
    response = RedirectResponse("/chat/")
    response.set_cookie("session", session, httponly=True)
    return response
