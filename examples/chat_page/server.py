"""Serves a React page on `useChat`, and an inbox behind it. It needs no key.

    npm ci --prefix examples/chat_page
    npm run build --prefix examples/chat_page
    uvicorn examples.chat_page.server:app

Open http://127.0.0.1:8000, and write "refund". Reload, or kill the server, at any moment.
"""

import asyncio
import re
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.responses import FileResponse
from starlette.routing import Mount, Route

from turnlane import Access, Inbox, Policy, Turn

HERE = Path(__file__).parent


async def agent(turn: Turn) -> str:
    reply = f"You wrote “{turn.text}”. I take my time, so that you can reload or press Stop."
    if "refund" in turn.text:
        answer = await turn.ask("refund", "Refund the order?", ["approve", "deny"])
        reply = "Refunded." if answer == "approve" else "Left as it is."
    for word in re.findall(r"\S+\s*", reply):
        await turn.stream(word)
        await asyncio.sleep(0.2)
    return reply


async def authorize(request, conversation):
    """A real app reads its own session here, and gives each user their own conversation."""
    if conversation == "demo":
        return Access(allow=["read", "send", "answer", "stop", "edit", "rewind"], lanes=["main"])
    return None


inbox = Inbox("chat_page.db", agent, policy=Policy("unattended", window=0))


@asynccontextmanager
async def lifespan(app: Starlette):
    async with inbox:
        yield


routes = [
    Route("/", lambda request: FileResponse(HERE / "index.html")),
    Route("/page.js", lambda request: FileResponse(HERE / "dist" / "page.js")),
    Mount("/inbox", inbox.asgi(authorize=authorize)),
]
app = Starlette(routes=routes, lifespan=lifespan)
