"""An ACP agent that does what its prompt's last word says. It uses no SDK, and starts quickly.

    python scripted.py JOURNAL [load] [forget] [images] [steer=OUTCOME] [version=N] [hollow]
        [modes=older|newer] [auth=WAY,WAY] [stubborn]

Every message that it gets is appended to JOURNAL.
"""

import asyncio
import itertools
import json
import os
import subprocess
import sys
import time
import uuid

JOURNAL, *FLAGS = sys.argv[1:]
OPTIONS = dict(flag.partition("=")[::2] for flag in FLAGS)

numbers = itertools.count()
answers: dict[int, asyncio.Future] = {}
#: What ends each session's prompt in flight: a cancel, or steering.
endings: dict[str, asyncio.Future] = {}
#: What this process has made, has been told and has not answered, and has been asked to do.
made: set[str] = set()
unanswered: dict[str, str] = {}
state = {"mode": "auto", "signed in": "auth" not in OPTIONS}
MODES = {"auto": "Asks for nothing", "careful": "Asks first"}


class Refusal(Exception):
    pass


def write(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(session, kind, **fields):
    params = {"sessionId": session, "update": {"sessionUpdate": kind, **fields}}
    write(method="session/update", params=params)


def say(session, text, kind="agent_message_chunk", **fields):
    update(session, kind, content={"type": "text", "text": text}, **fields)


def modes():
    if OPTIONS.get("modes") == "older":
        offered = [{"id": id, "name": id, "description": text} for id, text in MODES.items()]
        return {"modes": {"currentModeId": state["mode"], "availableModes": offered}}
    offered = [{"value": id, "name": id, "description": text} for id, text in MODES.items()]
    option = {"id": "m", "name": "Mode", "category": "mode", "type": "select", "options": offered}
    option["currentValue"] = state["mode"]
    return {"configOptions": [option]} if "modes" in OPTIONS else {}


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
        case "late":
            say(session, "The last")
            asyncio.get_running_loop().call_later(0.02, say, session, " words.")
        case "twice":
            for id, words in [("a", "One"), ("a", " answer."), ("b", "Another.")]:
                say(session, words, messageId=id)
        case "overloaded":
            say(session, "So far.", messageId="a")
            say(session, "API Error: 529", messageId="b")
            raise Refusal({"code": -32603, "message": "Internal error: API Error: 529"})
        case "kept" | "dropped":
            unanswered[session] = text if text.endswith("kept") else ""
            raise Refusal({"code": -32603, "message": "Internal error: overloaded"})
        case "edit":
            steps = [("Read", "completed"), ("Edit", "in_progress"), ("Test", "pending")]
            plan = [{"content": what, "status": how, "priority": "high"} for what, how in steps]
            update(session, "plan", entries=plan)
            diff = {"type": "diff", "path": "a.py", "oldText": "a\nb\n", "newText": "a\nc\n"}
            update(session, "tool_call", toolCallId="2", title="Edit", content=[diff])
            update(session, "tool_call_update", toolCallId="2", status="completed")
        case "mode":
            say(session, state["mode"])
        case "loosen":
            state["mode"] = "auto"
            update(session, "current_mode_update", currentModeId="auto")
            say(session, "Done.")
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
    if method.startswith("session/") and not state["signed in"]:
        raise Refusal({"code": -32000, "message": "Authentication required"})
    match method:
        case "authenticate":
            state["signed in"] = params["methodId"] == "key"
            return {}
        case "session/set_mode" | "session/set_config_option":
            state["mode"] = params.get("modeId") or params["value"]
            return modes() if "value" in params else {}
        case "initialize":
            ways = OPTIONS["auth"].split(",") if "auth" in OPTIONS else []
            prompts = {"image": "images" in OPTIONS}
            offers = {"loadSession": "load" in OPTIONS, "promptCapabilities": prompts}
            return {
                "protocolVersion": int(OPTIONS.get("version", 1)),
                "agentCapabilities": offers,
                "authMethods": [{"id": way, "name": way} for way in ways],
                "_meta": {"steering": {"supported": "steer" in OPTIONS}},
            }
        case "session/new":
            made.add(session := uuid.uuid4().hex)
            return {"sessionId": session, **modes()}
        case "session/load":
            if "forget" in OPTIONS:
                raise Refusal({"code": -32002, "message": "No such session"})
            say(session, "Replayed history.")
            say(session, unanswered.get(session, ""), "user_message_chunk")
            return modes()
        case "session/prompt":
            if "hollow" in OPTIONS and session not in made:
                raise Refusal({"code": -32603, "message": "Internal error: Session not found"})
            usage = {"inputTokens": 3, "cachedReadTokens": 4, "outputTokens": 2, "totalTokens": 9}
            return {"stopReason": await prompt(params), "usage": usage}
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
if "stubborn" in OPTIONS:
    time.sleep(30)
