"""A bot for a chat platform that has no door: webhooks come in, and `deliver` posts replies.

The platform repeats a webhook until it gets a 2xx, and its API is sometimes down or rate-limited.

    export PLATFORM_URL=http://127.0.0.1:9000 WEBHOOK_SECRET=...
    uvicorn examples.webhook_bot:app
"""

import hmac
import os
from contextlib import asynccontextmanager

import httpx
import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from turnlane import Inbox, Outgoing, RetryLater, Turn, TurnlaneError, Undeliverable, escape_id

SECRET = os.environ["WEBHOOK_SECRET"].encode()
platform = httpx.AsyncClient(base_url=os.environ["PLATFORM_URL"])


class Webhook(msgspec.Struct):
    id: str
    chat: str
    user: str
    text: str


async def agent(turn: Turn) -> str:
    return f"You said: {turn.text}"


async def deliver(outgoing: Outgoing) -> None:
    """Any other exception, such as a 5xx or a lost connection, is tried again with backoff."""
    if outgoing.address is None:
        raise Undeliverable("Nobody has written in this lane, so there is no chat to answer in.")
    response = await platform.post(
        "/messages",
        json={"chat": outgoing.address, "text": outgoing.text},
        headers={"Idempotency-Key": outgoing.id},  # delivery is at least once
    )
    if response.status_code == 429:
        raise RetryLater(float(response.headers.get("retry-after", 1)))
    if response.is_client_error:
        raise Undeliverable(f"The platform answered {response.status_code}.")
    response.raise_for_status()


inbox = Inbox("webhook.db", agent, policy="unattended", deliver=deliver)


async def webhook(request: Request) -> Response:
    if not hmac.compare_digest(request.headers.get("x-webhook-secret", "").encode(), SECRET):
        return Response(status_code=401)
    try:
        hook = msgspec.json.decode(await request.body(), type=Webhook)
        # With the platform's id, a repeated webhook is the same message.
        await inbox.send(
            escape_id(hook.chat),
            hook.text,
            id=escape_id(hook.id),
            lane=escape_id(hook.user),
            sender=hook.user,
            address=hook.chat,  # also for the replies to events and timers, and for posts
        )
    except msgspec.DecodeError as error:
        return Response(str(error), 400)
    except TurnlaneError as error:
        return Response(str(error), error.status)
    return Response(status_code=204)  # only now that the message is durable


@asynccontextmanager
async def lifespan(app: Starlette):
    async with platform, inbox:
        yield


app = Starlette(routes=[Route("/webhook", webhook, methods=["POST"])], lifespan=lifespan)
