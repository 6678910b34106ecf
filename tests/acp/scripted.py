"""An ACP agent that does what its prompt's last word says. It uses no SDK, and starts quickly.

    python scripted.py JOURNAL [load] [forget] [images] [steer=OUTCOME] [version=N]

Every message that it gets is appended to JOURNAL.
"""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import uuid

JOURNAL, *FLAGS = sys.argv[1:]
OPTIONS = dict(flag.partition("=")[::2] for flag in FLAGS)

numbers = itertools.count()
answers: dict[int, asyncio.Future] = {}
#: What ends each session's prompt in flight: a cancel, or steering.
endings: dict[str, asyncio.Future] = {}


class Refusal(Exception):
    pass


def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(session, kind, **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
    write(method="session/update", params=params)


def say(session, text):
    update(session, "agent_message_chunk", content={"type": "text", "text": text})


def text_of(params):
    return "\n".join(block["text"] for block in params["prompt"] if block["type"] == "text")


async def permission(session, command):
    answer = answers[number := next(numbers)] = asyncio.Future()
    options = [
        {"optionId": "allow", "name": "Allow", "kind": "allow_once"},
        {"optionId": "always", "name": "Allow", "kind": "allow_always"},
        {"optionId": "reject", "name": "Reject", "kind": "reject_once"},
    ]
    update(session, "tool_call", toolCallId="1", title="Run", rawInput={"command": command})
    params = {"sessionId": session, "toolCall": {"toolCallId": "1"}, "options": options}
    write(id=number, method="session/request_permission", params=params)
    outcome = (await answer)["outcome"]
    return outcome.get("optionId", outcome["outcome"])


async def prompt(params):
    session, text = params["sessionId"], text_of(params)
    ending = endings[session] = asyncio.Future()
    match text.split()[-1]:
        case "wait":
            say(session, "Working.")
            return await ending
        case "think":
            update(session, "available_commands_update", availableCommands=[])
            return await ending
        case "deaf":
            say(session, "Working.")
            await asyncio.Future()
        case "crash":
            print("out of memory", file=sys.stderr, flush=True)
            os._exit(3)
        case "orphan":
            say(session, "Working.")
            subprocess.Popen(["sleep", "100"])
            os._exit(3)
        case "refuse":
            raise Refusal({"code": -32000, "message": "Authentication required"})
        case "tools":
            say(session, "Looking.")
            update(session, "tool_call", toolCallId="1", title="Read", rawInput={"path": "a.py"})
            update(session, "tool_call_update", toolCallId="1", status="in_progress")
            output = [{"type": "content", "content": {"type": "text", "text": "\0" * 100_000}}]
            update(session, "tool_call_update", toolCallId="1", status="completed", content=output)
            print("this line is not JSON", flush=True)
            say(session, "Found \ud83d it.")
        case "permission":
            say(session, await permission(session, "rm ```x```"))
        case "abandon":
            asking = asyncio.create_task(permission(session, "ls"))
            await asyncio.wait([asking], timeout=0.2)
        case "environment":
            say(session, " ".join(os.environ))
        case "quiet":
            pass
        case "long":
            return "max_tokens"
        case _:
            say(session, f"re: {text}")
    return "end_turn"


def end(session, stop_reason):
    if (ending := endings.get(session)) and not ending.done():
        ending.set_result(stop_reason)


async def handle(method, params):
    session = params.get("sessionId")
    match method:
        case "initialize":
            prompts = {"image": "images" in OPTIONS}
            offers = {"loadSession": "load" in OPTIONS, "promptCapabilities": prompts}
            return {
                "protocolVersion": int(OPTIONS.get("version", 1)),
                "agentCapabilities": offers,
                "_meta": {"steering": {"supported": "steer" in OPTIONS}},
            }
        case "session/new":
            return {"sessionId": uuid.uuid4().hex}
        case "session/load":
            if "forget" in OPTIONS:
                raise Refusal({"code": -32002, "message": "No such session"})
            say(session, "Replayed history.")
            return {}
        case "session/prompt":
            return {"stopReason": await prompt(params)}
        case "session/cancel":
            return end(session, "cancelled")
        case "_session/steering":
            if OPTIONS["steer"] == "injected":
                say(session, f" Also: {text_of(params)}")
            if not text_of(params).endswith("wait"):
                end(session, "end_turn")
            return {"outcome": OPTIONS["steer"]}
    return None


async def serve(message):
    try:
        answer = {"result": await handle(message["method"], message["params"])}
    except Refusal as refusal:
        answer = {"error": refusal.args[0]}
    if "id" in message:
        write(id=message["id"], **answer)


async def main():
    tasks = []
    while line := await asyncio.to_thread(sys.stdin.readline):
        message = json.loads(line)
        with open(JOURNAL, "a") as journal:
            journal.write(json.dumps(message | {"pid": os.getpid()}) + "\n")
        if "method" in message:
            tasks.append(asyncio.create_task(serve(message)))
        elif "result" in message:
            answers[message["id"]].set_result(message["result"])


asyncio.run(main())
