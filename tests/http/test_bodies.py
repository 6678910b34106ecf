"""Bodies as people save them, past the limits, and mangled."""

import asyncio
import json
import random
import tracemalloc

import pytest

from turnlane import TooLarge
from turnlane.doors.http import reading, shapes

MIB = 2**20
TEXT = "Grüße,\r\n世界 🙂\x00\u2028"


@pytest.fixture
def post(http, chat):
    return lambda content: http.post(f"/v1/conversations/{chat}/messages", content=content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
async def test_a_body_saved_by_any_editor_gives_the_same_text(post, encoding):
    saved = json.dumps({"text": TEXT}, ensure_ascii=False, indent=2).replace("\n", "\r\n") + "\r\n"
    assert (await post(saved.encode(encoding))).json()["text"] == TEXT


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"text": "Grüße"}'.encode("cp1252"), "UTF-8"),
        ('{"text": "a", "meta": {"k": "ü"}}'.encode("cp1252"), "UTF-8"),
        (b'{"text": "\\ud800 alone"}', "JSON"),
        (b"text=hello", "JSON"),
        (b'{"text": "a",}', "trailing comma"),
        (b"[]", "object"),
        (b'{"text": 5}', "text"),
        (b'{"text": "a", "mode": "soon"}', "mode"),
        (b'{"text": "a", "meta": []}', "meta"),
        (b'{"text": "a", "meta": {"n": 1e999}}', "range"),
        (b'{"text": "a", "meta": ' + b'{"a":' * 33 + b"1" + b"}" * 34, "32 levels"),
        (b'{"text": "a", "meta": {"a": ' + b"[" * 100_000, "nested"),
        (b'{"attachments": [{"media_type": "a/b", "data": "!!"}]}', "base64"),
        (b"", "text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_body_is_refused_with_its_cause(post, client, chat, body, cause):
    response = await post(body)
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid")
    assert cause in response.json()["error"]["message"]
    assert (await client.conversations(prefix=chat)).items == []


async def test_a_message_at_every_limit_at_once_is_taken(client, chat):
    text, content = "\x01" * MIB, random.Random(1).randbytes(25 * MIB)
    file = {"media_type": "application/octet-stream", "data": content}
    meta = {"k": "m" * (64 * 1024 - 8)}
    message = await client.send(chat, text, attachments=[file], meta=meta)
    assert (message.text, message.meta) == (text, meta)
    assert await message.attachments[0].read() == content


@pytest.mark.parametrize(
    "fields", [{"text": "x" * (MIB + 1)}, {"meta": {"k": "m" * 2**16}}, {"meta": [[]] * MIB}]
)
async def test_a_field_past_its_limit_is_too_large(post, fields):
    response = await post(json.dumps({"text": "a"} | fields))
    assert (response.status_code, response.json()["error"]["code"]) == (413, "too_large")


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)


@pytest.mark.parametrize(
    ("header", "start", "mebibytes"),
    [
        (b"Content-Length: 2000000000", b"", 0),
        (b"Content-Length: 30000000", b'{"text": "', 8),
        (b"Transfer-Encoding: chunked", b'{"text": "', 8),
        (b"Transfer-Encoding: chunked", b'{"attachments": [{"data": "', 46),
    ],
)
async def test_an_oversized_body_is_refused_before_its_end(server, header, start, mebibytes):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(b"POST /v1/conversations/c/messages HTTP/1.1\r\nHost: localhost\r\n")
    sent = start + b"A" * mebibytes * MIB
    writer.write(header + b"\r\n\r\n" + (chunk(sent) if b"chunked" in header else sent))
    assert (await reader.readline()).startswith(b"HTTP/1.1 413")
    writer.transport.abort()


def mangled(sample: bytes, dice: random.Random) -> bytes:
    pieces = [b"\xff", b"\x00", b'"', b"\\", b"[", b"{", b"null", b"-1", b"9" * 30, b"\\ud800"]
    data = bytearray(sample)
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(data) + 1)
        data[at : at + dice.choice([0, 0, 1, 4])] = dice.choice([*pieces, dice.randbytes(1), b""])
    return bytes(data)


async def test_no_mangled_body_makes_the_server_fail(http, chat):
    file = {"media_type": "a/b", "name": "n", "data": "QUJD"}
    event = {"id": "e", "conversation": chat, "text": "t", "key": "k", "data": [1], "wake": False}
    base = f"/v1/conversations/{chat}"
    samples = [
        ("POST", f"{base}/messages", {"text": "t", "meta": {"a": [1.5]}, "attachments": [file]}),
        ("PATCH", f"{base}/policy", {"window": 0, "capacity": 100, "turn_timeout": 90}),
        ("POST", f"{base}/resolve", {"step": "s", "outcome": "done", "result": {"a": 1}}),
        ("POST", "/v1/sources/s/events", event),
    ]
    dice, statuses = random.Random(8), set()
    for _ in range(150):
        for method, path, sample in samples:
            body = mangled(json.dumps(sample).encode(), dice)
            response = await http.request(method, path, content=body)
            assert response.status_code < 500, body
            statuses.add(response.status_code)
    assert {200, 202, 400} <= statuses


@pytest.mark.parametrize("shape", [shapes.Send, shapes.Event])
def test_a_million_attachments_are_refused_without_being_built(shape):
    body = b'{"attachments": [%b]}' % b",".join([b'{"media_type":"a/b","url":"u"}'] * 1_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge, match="at most 100 attachments"):
            reading.parse_body(body, shape)
        assert tracemalloc.get_traced_memory()[1] < MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("count", "status"), [(100, 202), (101, 413), (200_000, 413)])
async def test_the_limit_on_attachments_is_the_same_in_a_long_body(post, count, status):
    files = [{"media_type": "a/b", "url": "u"}] * count
    assert (
        await post(json.dumps({"attachments": files, "text": "x" * 100_000}))
    ).status_code == status


@pytest.mark.parametrize("field", ["meta", "data"])
async def test_an_events_huge_json_is_too_large(http, chat, field):
    event = {"id": "e", "conversation": chat, "key": "k", "deferred": True, field: {"a": [0] * MIB}}
    assert (await http.post("/v1/sources/s/events", json=event)).status_code == 413
