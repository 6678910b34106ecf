"""A model's provider on loopback. It plays a script in any of three wire formats, and refuses
the requests that a real one would."""

import asyncio
import json
import socket
from contextlib import aclosing, suppress
from typing import ClassVar

from tests.adapters.provider import chat, messages, responses
from tests.adapters.provider.rules import BadRequest, require
from tests.adapters.script import End, Refuse

WIRES = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}
BYTES_PER_TOKEN = 4


class Provider:
    """`bodies` are the requests as they came, and `refused` says why any was malformed."""

    #: Those that the running test has started.
    started: ClassVar = []

    def __init__(self, script):
        self.script, self.bodies, self.refused = script, [], []
        listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._tasks = set()
        self._server = asyncio.ensure_future(asyncio.start_server(self._accept, sock=listener))
        self.started.append(self)

    async def close(self):
        (await self._server).close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _accept(self, reader, writer):
        self._tasks.add(asyncio.create_task(self._serve(reader, writer)))

    async def _serve(self, reader, writer):
        try:
            first, *headers = (await reader.readuntil(b"\r\n\r\n")).decode().lower().splitlines()
            length = dict(line.split(": ", 1) for line in headers if line)["content-length"]
            body = await reader.readexactly(int(length))
            wire = WIRES[first.split()[1].partition("?")[0]]
            async with asyncio.TaskGroup() as both:
                answering = both.create_task(self._answer(wire, body, _Stream(writer)))
                hung_up = both.create_task(_hang_up(reader))
                await asyncio.wait([answering, hung_up], return_when=asyncio.FIRST_COMPLETED)
                answering.cancel()
                hung_up.cancel()
        finally:
            writer.close()

    async def _answer(self, wire, raw, stream):
        self.bodies.append(body := json.loads(raw))
        try:
            text = json.dumps(body, ensure_ascii=False)
            require(text == text.encode(errors="replace").decode(), "Half a surrogate pair.")
            require(body.get("stream"), "This provider only streams.")
            request = wire.read(body)
        except BadRequest as why:
            self.refused.append(str(why))
            return stream.refuse(wire, Refuse(400, str(why)))
        tokens = sum(len(str(text)) for _, text in request.lines) // BYTES_PER_TOKEN + 1
        if tokens > self.script.context_tokens:
            return stream.refuse(wire, wire.too_long(tokens, self.script.context_tokens))
        response = wire.Response(body, tokens)
        async with aclosing(self.script.play(request)) as parts:
            ending = End("whole")
            async for part in parts:
                if isinstance(part, Refuse) and not (part.inside or stream.is_open):
                    return stream.refuse(wire, part)
                if isinstance(part, Refuse | End):
                    ending = part
                    break
                stream.send(response, response.add(part))
        if isinstance(ending, Refuse):
            stream.send(response, response.fail(ending))
        elif ending.how == "hang up":
            return None
        else:
            stream.send(response, () if ending.how == "early" else response.end(ending.how))
        return stream.close()


async def _hang_up(reader):
    with suppress(ConnectionError):
        await reader.read()


class _Stream:
    def __init__(self, writer):
        self._writer, self.is_open = writer, False

    def refuse(self, wire, refusal):
        wait = f"retry-after: {refusal.retry_after}\r\n" if refusal.retry_after else ""
        self._open(refusal.status, "application/json", wait)
        self._chunk(json.dumps(wire.error(refusal)))
        self.close()

    def send(self, response, events):
        if not self.is_open:
            self._open(200, "text/event-stream")
            events = [*response.begin(), *events]
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self._chunk(f"{name}data: {event if event == '[DONE]' else json.dumps(event)}\n\n")

    def close(self):
        self._chunk("")

    def _open(self, status, kind, more=""):
        self.is_open = True
        self._writer.write(
            f"HTTP/1.1 {status} \r\ncontent-type: {kind}\r\nconnection: close\r\n"
            f"transfer-encoding: chunked\r\n{more}\r\n".encode()
        )

    def _chunk(self, text):
        self._writer.write(f"{len(text):x}\r\n{text}\r\n".encode())
