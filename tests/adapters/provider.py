"""An OpenAI-compatible server on loopback, which gives the answers that a test queues."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

#: Close the connection before any answer, or part of the way through one.
HANG_UP, CUT = object(), object()


class Provider(ThreadingHTTPServer):
    """An answer is text, tools' arguments by name, `HANG_UP`, `CUT` or `(status, error, headers)`.

    After those, it is "ok".
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.answers, self.requests = [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(
            json.loads(self.rfile.read(int(self.headers["content-length"])))
        )
        answer = self.server.answers.pop(0) if self.server.answers else "ok"
        if isinstance(answer, tuple):
            status, error, headers = answer
            self._send(status, json.dumps({"error": error}), "application/json", headers)
        elif answer is CUT:
            self._send(200, _chunk({"content": "Half"}), headers={"content-length": "9999"})
        elif isinstance(answer, dict):
            calls = [
                {
                    "index": n,
                    "id": f"call{n}",
                    "function": {"name": name, "arguments": json.dumps(a)},
                }
                for n, (name, a) in enumerate(answer.items())
            ]
            chunk = _chunk({"role": "assistant", "tool_calls": calls}, "tool_calls")
            self._send(200, f"{chunk}data: [DONE]\n\n")
        elif answer is not HANG_UP:
            chunks = [_chunk({"role": "assistant", "content": letter}) for letter in answer]
            self._send(200, "".join([*chunks, _chunk({}, "stop"), "data: [DONE]\n\n"]))

    def _send(self, status, body, kind="text/event-stream", headers=None):
        self.send_response(status)
        for name, value in {"content-type": kind, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


def _chunk(delta, finish=None):
    choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
    chunk = {"id": "r", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return f"data: {json.dumps(chunk | {'choices': choices})}\n\n"
