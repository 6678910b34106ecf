"""The server reads no more large bodies while too many wait for their commits."""

import asyncio

import httpx

from tests.support.faults import Faults
from turnlane import Access, Inbox
from turnlane.doors.http import reading
from turnlane.runtime.seams import Seams

MIB = 2**20


async def test_a_large_body_waits_unread_and_a_small_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "WAITING_BYTES", 2 * MIB)
    faults, read = Faults(), []

    async def anyone(request, conversation):
        return Access()

    async def body(name):
        yield b'{"attachments": [{"media_type": "a/b", "data": "'
        for _ in range(3):
            read.append(name)
            yield b"A" * MIB
        yield b'"}]}'

    async with Inbox(tmp_path / "a.db", _seams=Seams(wrap_store=faults.wrap)) as inbox:
        transport = httpx.ASGITransport(inbox.asgi(authorize=anyone))
        async with httpx.AsyncClient(transport=transport, base_url="http://test") as http:
            await inbox.send("small", "hi")
            gate = faults.stall_commit()
            first = asyncio.create_task(
                http.post("/v1/conversations/a/messages", content=body("a"))
            )
            await gate.reached.wait()
            second = asyncio.create_task(
                http.post("/v1/conversations/b/messages", content=body("b"))
            )
            for _ in range(5):
                assert (await http.get("/v1/conversations/small")).status_code == 200
            assert read == ["a", "a", "a", "b"]
            gate.opened.set()
            assert [(await each).status_code for each in (first, second)] == [202, 202]
