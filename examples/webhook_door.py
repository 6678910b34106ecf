"""A whole door, for a chat platform that calls a webhook and has one route for replies.

export PLATFORM_URL=http://127.0.0.1:9000 PLATFORM_TOKEN=...
uvicorn examples.webhook_door:app --factory
"""

import hmac
import os
from contextlib import asynccontextmanager

import httpx
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from turnlane import Inbox, RetryLater, Turn, Undeliverable, escape_id
from turnlane.doors.chat import Arrival, ChatDoor, Part


class Pigeon(ChatDoor):
    title, message_units = "Pigeon", 1000

    def __init__(self, allow, url, token=None, policy="unattended"):
        super().__init__("pigeon", allow, policy)
        self._url, self._token = url, self.token(token, "PLATFORM_TOKEN", "abc-123")

    async def webhook(self, request: Request) -> Response:
        if not hmac.compare_digest(
            request.headers.get("x-token", "").encode(), self._token.encode()
        ):
            return Response(status_code=401)
        hook = await request.json()
        await self.receive(
            Arrival(
                id=escape_id(hook["id"]),
                destination=hook["chat"],
                speaker=hook["user"],
                sender=hook["name"],
                text=hook["text"],
                in_group=hook["is_group"],
                addressed=not hook["is_group"] or "@bot" in hook["text"],
            )
        )
        return Response(status_code=204)  # only now that it is stored

    @asynccontextmanager
    async def opened(self):
        headers = {"x-token": self._token}
        async with httpx.AsyncClient(base_url=self._url, headers=headers) as self._http:
            yield

    async def send(self, part: Part) -> None:
        if part.file:
            raise Undeliverable("Pigeon carries no files.")
        body = {"chat": part.destination, "text": part.text.text, "key": part.id}
        response = await self._http.post("/messages", json=body)
        if response.status_code == 429:
            raise RetryLater(float(response.headers["retry-after"]))
        if response.status_code in (400, 403, 404):
            raise Undeliverable(f"Pigeon answered {response.status_code}.")
        response.raise_for_status()


async def agent(turn: Turn) -> str:
    return f"You said: {turn.text}"


def app() -> Starlette:
    door = Pigeon("everyone", os.environ["PLATFORM_URL"])

    @asynccontextmanager
    async def lifespan(app: Starlette):
        async with Inbox("pigeon.db", agent, doors=[door]):
            yield

    return Starlette(routes=[Route("/webhook", door.webhook, methods=["POST"])], lifespan=lifespan)
