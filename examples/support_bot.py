"""A support bot inside an existing FastAPI app.

Each user reaches only their own conversation, and a refund needs their approval.

    pip install ".[pydantic-ai]" fastapi
    export OPENAI_API_KEY=...
    uvicorn examples.support_bot:app

    chat=http://127.0.0.1:8000/chat/v1/conversations/ann
    curl $chat/messages -H 'Authorization: Bearer ann-session' --json '{"text": "Refund A-1"}'
    curl $chat -H 'Authorization: Bearer ann-session'      # shows the question and its id
    curl $chat/answer -H 'Authorization: Bearer ann-session' \
        --json '{"question": "ID", "answer": "approve"}'
"""

from contextlib import asynccontextmanager

from fastapi import FastAPI, Request
from pydantic_ai import Agent, RunContext

from turnlane import Access, Inbox
from turnlane.agents.pydantic_ai import adapt

# These two stand for the app's own sessions and database.
SESSIONS = {"Bearer ann-session": "ann", "Bearer bob-session": "bob"}
ORDERS = {"ann": {"A-1": "delivered"}, "bob": {"B-1": "delivered"}}

support = Agent(
    "openai:gpt-5-mini",
    deps_type=str,
    instructions="Help the customer with their orders.",
    defer_model_check=True,
)


@support.tool
async def list_orders(ctx: RunContext[str]) -> dict[str, str]:
    """The customer's orders, each with its state."""
    return ORDERS[ctx.deps]


@support.tool(requires_approval=True)
async def refund(ctx: RunContext[str], order: str) -> str:
    """Refund one of the customer's orders."""
    if ORDERS[ctx.deps].get(order) != "delivered":
        return "The customer has no such order to refund."
    ORDERS[ctx.deps][order] = "refunded"
    return f"Refunded {order}."


# A conversation is named after its user, so the tools act for that user and no other.
inbox = Inbox("support.db", adapt(support, deps=lambda turn: turn.conversation), policy="attended")


async def authorize(request: Request, conversation: str | None) -> Access | None:
    user = SESSIONS.get(request.headers.get("authorization", ""))
    return Access(sender=user) if user and user == conversation else None


@asynccontextmanager
async def lifespan(app: FastAPI):
    async with inbox:
        yield


app = FastAPI(lifespan=lifespan)
app.mount("/chat", inbox.asgi(authorize=authorize))
