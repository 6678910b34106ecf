"""Scripted MCPL servers on stdio: `stdio_server.py SCRIPT JOURNAL`.

Three stray from the draft in the ways that real servers do. The rest misbehave as processes.
Each appends what it receives to the journal.
"""

import json
import os
import signal
import subprocess
import sys
import time

LEAVES = ["register", "lifecycle", "publish", "incoming", "streaming", "acknowledge", "typing"]
PLAIN = {"pushEvents": True, "featureSets": {"main": {"uses": ["pushEvents"]}}}


def record(value):
    with open(sys.argv[2], "a", encoding="utf-8") as journal:
        journal.write(json.dumps(value) + "\n")


def receive():
    line = sys.stdin.readline()
    if not line:
        sys.exit()
    record(frame := json.loads(line))
    return frame


def send(**frame):
    print(json.dumps({"jsonrpc": "2.0"} | frame), flush=True)


def initialize(manifest):
    send(id=receive()["id"], result={"capabilities": {"experimental": {"mcpl": manifest}}})
    receive()  # Whatever comes second is taken for `notifications/initialized`.


def accept_grant():
    send(id=(frame := receive())["id"], result={"accepted": True})
    return frame["params"]


def push(text, **more):
    params = {"featureSet": "main", "eventId": text[:50], "timestamp": "2026-03-02T09:30:00Z"}
    payload = {"content": [{"type": "text", "text": text}]}
    send(id="push", method="push/event", params=params | {"payload": payload} | more)


def register(name):
    descriptor = {"id": name, "type": "chat", "label": name, "direction": "bidirectional"}
    send(id="register", method="channels/register", params={"channels": [descriptor]})


def refuse(frame):
    if "method" in frame and "id" in frame:
        send(id=frame["id"], error={"code": -32601, "message": "Method not found"})


def refuse_the_rest():
    while True:
        refuse(receive())


def heartbeat():
    sets = [{"name": "main", "uses": ["tools"]}]
    initialize({"version": "0.4", "pushEvents": True, "channels": False, "featureSets": sets})
    refuse(receive())
    push("beat")
    refuse_the_rest()


def editor():
    sets = [{"name": "main", "uses": ["pushEvents", "channels.observe", "stateUpdate"]}]
    channels = {"register": True, "publish": True}
    initialize({"version": "0.4", "pushEvents": True, "channels": channels, "featureSets": sets})
    register("document")
    waiting = []
    while (frame := receive()).get("id") != "register":
        waiting.append(frame)
    if "error" in frame:
        sys.exit("Registration was refused.")
    for frame in waiting:
        refuse(frame)
    content = [{"type": "text", "text": "a comment"}]
    comment = {"channelId": "document", "messageId": "1", "content": content}
    send(method="channels/incoming", params={"messages": [comment]})
    refuse_the_rest()


def discord():
    sets = [{"name": "main", "uses": ["pushEvents", *(f"channels.{leaf}" for leaf in LEAVES)]}]
    initialize({"version": "0.4", "pushEvents": True, "channels": True, "featureSets": sets})
    print("Client initialized", flush=True)
    enabled = accept_grant()["enabled"]
    register("general")
    if "main" in enabled:
        push("a mention", tags=["chat:mention"], origin={"mcplChannelId": "general"})
    while True:
        if (frame := receive()).get("method") == "channels/publish":
            send(id=frame["id"], result={"delivered": True})
        else:
            refuse(frame)


def noisy():
    print("\ufeffListening on stdio...\r")
    sys.stdout.flush()
    sys.stdout.buffer.write(b"\xff\xfe not text\n\n")
    sys.stderr.write("chatter\n" * 200_000)
    initialize(PLAIN)
    accept_grant()
    print("x" * 37 * 2**20)
    push("é" * 500_000)
    refuse_the_rest()


def bursting():
    initialize(PLAIN)
    accept_grant()
    for number in range(3000):
        push(f"version {number}", coalesce={"key": "k"})
    push("the end")
    refuse_the_rest()


def dying():
    initialize(PLAIN)
    accept_grant()
    push(f"life {os.getpid()}")
    receive()
    sys.exit("\x1b[31mError: out of memory\n  at main\nRuntime v1")


def stubborn():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
    record({"pids": [os.getpid(), child.pid], "environment": sorted(os.environ)})
    time.sleep(100)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
