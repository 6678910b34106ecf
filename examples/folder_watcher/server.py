"""An MCPL server on stdio that watches the text files in a folder: `server.py FOLDER`.

A change sends only a notice. The host asks for the diff when its agent is about to read, so
forty saves arrive as one diff, and a change that was undone arrives as nothing.
"""

import difflib
import hashlib
import json
import queue
import sys
import threading
import uuid
from datetime import UTC, datetime
from pathlib import Path

POLL_S = 0.2
FILE_BYTES = 100_000
FEATURE_SETS = {"folder.changes": {"description": "Changes to files", "uses": ["pushEvents"]}}
MANIFEST = {"version": "0.5", "pushEvents": True, "featureSets": FEATURE_SETS}


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0"} | frame), flush=True)


def content(text):
    return {"content": [{"type": "text", "text": text}] if text else []}


def snapshot(folder):
    """The text of each file, leaving out hidden ones, large ones and those that are not UTF-8."""
    texts = {}
    for path in folder.iterdir():
        try:
            if path.is_file() and path.name[0] != "." and path.stat().st_size <= FILE_BYTES:
                texts[path.name] = path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError):
            continue
    return texts


def describe(name, before, after):
    if before == after:
        return None
    if after is None:
        return f"{name} was deleted."
    diff = difflib.unified_diff((before or "").splitlines(), after.splitlines(), n=1, lineterm="")
    verb = "created" if before is None else "changed"
    return "\n".join([f"{name} was {verb}:", *list(diff)[2:]])


class Watcher:
    def __init__(self, folder):
        self.folder = folder
        self.granted = False
        self.announced = snapshot(folder)
        self.rendered = dict(self.announced)
        self.names = {}

    def announce(self):
        now = snapshot(self.folder)
        for name in sorted(now.keys() | self.announced.keys()):
            if now.get(name) != self.announced.get(name):
                self.notify(name)
        self.announced = now

    def notify(self, name):
        key = hashlib.sha256(ascii(name).encode()).hexdigest()  # A key holds 256 bytes at most.
        self.names[key] = name
        event_id = uuid.uuid4().hex
        params = {
            "featureSet": "folder.changes",
            "eventId": event_id,
            "timestamp": datetime.now(UTC).isoformat(),
            "coalesce": {"key": key, "deferred": True},
            "payload": content(f"{name} changed. Read the file to see how."),
        }
        send(id=event_id, method="push/event", params=params)

    def render(self, key):
        name = self.names[key]
        before, self.rendered[name] = self.rendered.get(name), self.announced.get(name)
        return content(describe(name, before, self.rendered[name]))

    def answer(self, method, params):
        if method == "initialize":
            return {
                "protocolVersion": "2024-11-05",
                "serverInfo": {"name": "folder-watcher", "version": "1"},
                "capabilities": {"experimental": {"mcpl": MANIFEST}},
            }
        if method == "featureSets/update":
            self.granted = "pushEvents" in params.get("effectiveCapabilities", [])
            return {"accepted": True}
        # A notice from before this process started has no diff. An error shows its fallback.
        if method == "push/render" and params["key"] in self.names:
            return self.render(params["key"])
        return {} if method == "ping" else None

    def take(self, frame):
        if "method" not in frame or "id" not in frame:
            return
        result = self.answer(frame["method"], frame.get("params", {}))
        if result is None:
            send(id=frame["id"], error={"code": -32601, "message": "Cannot answer that."})
        else:
            send(id=frame["id"], result=result)


def read_input(lines):
    for line in sys.stdin:
        lines.put(line)
    lines.put(None)


def main():
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit("Name a folder that exists: server.py FOLDER")
    watcher, lines = Watcher(Path(sys.argv[1])), queue.Queue(100)
    threading.Thread(target=read_input, args=[lines], daemon=True).start()
    while True:
        try:
            line = lines.get(timeout=POLL_S)
        except queue.Empty:
            if watcher.granted:
                watcher.announce()
            continue
        if line is None:
            return
        watcher.take(json.loads(line))


if __name__ == "__main__":
    main()
