"""The steps in Python from format 1 to format 2. Its constants are copies, frozen with it.

Due times are not filled in here. The stored policies are not `settled`, so the first worker to
start works them out.
"""

import msgspec

from turnlane.store.migrations.rewriting import Doc, Rewrite, Row

_STATE_FLAGS = {
    "asking": 1 + 2**12,
    "running": 2,
    "blocked": 4 + 2**13,
    "waiting": 8,
    "interrupted": 16 + 2**14,
    "idle": 32,
}
_FEEDBACK_FLAG = 256
_HOLDS_FLAG = 512
_HELD_FLAG = 2048
_RANK_STEP = 2**24
_INLINE_BYTES = 4096


def _conversation(doc: Doc) -> tuple[Row, list[Row]]:
    if doc.value("was_deleted"):
        doc.set("generation", 1)
    doc.pop("was_deleted", None)
    flags = sum(_STATE_FLAGS[state] for state in doc.value("states", {}))
    flags += _FEEDBACK_FLAG if doc.value("unread", {}).get("feedback") else 0
    flags += _HELD_FLAG if doc.value("unread", {}).get("held") else 0
    if "waiting" in doc.value("states", {}) and (doc.value("preset") or doc.value("overrides")):
        doc.set("holds", True)  # its own policy may say so, which the cold start checks
        flags += _HOLDS_FLAG
    return [flags if doc.value("closed") is None else 0], []


def _lane(doc: Doc) -> tuple[Row, list[Row]]:
    if lines := doc.value("lines"):
        for line in lines.values():
            line["head"], line["tail"] = line["head"] * _RANK_STEP, line["tail"] * _RANK_STEP
        doc.set("lines", lines)
    is_stalled = doc.value("paused") and set(lines or ()) - {"held", "quiet"}
    stalled: list[Row] = [[doc.value("conversation")]] if is_stalled else []
    busy = doc.value("state") != "idle" or lines or doc.value("paused")
    return [1 if busy and doc.value("name") != "main" else 0], stalled


def _unread_entry(doc: Doc) -> tuple[Row, list[Row]]:
    doc.set("rank", rank := doc.value("rank") * _RANK_STEP)
    return [rank], []


def _answer(doc: Doc) -> tuple[Row, list[Row]]:
    """Format 1 kept an answer as a step with no name, and did not keep its question."""
    if "if_uncertain" in doc:
        return [], []
    key = {name: doc.value(name) for name in ("conversation", "turn", "key")}
    question = {"id": "", "text": "", "options": None}
    row = key | {"position": 0, "question": question, "state": "answered", "answer": doc["result"]}
    return [], [(*key.values(), msgspec.json.encode(row))]


def _open_step(doc: Doc) -> tuple[Row, list[Row]]:
    key = {name: doc.value(name) for name in ("conversation", "turn", "key")}
    large = {
        part: doc.pop(part)
        for part in ("input", "result")
        if len(doc.get(part, b"")) > _INLINE_BYTES
    }
    if large:
        doc.set("payloads", {part: len(value) for part, value in large.items()})
    payloads: list[Row] = [
        (*key.values(), part, msgspec.json.encode(key | {"part": part, "value": value}))
        for part, value in large.items()
    ]
    return [int(doc.value("order"))], payloads


REWRITES = [
    Rewrite("conversations", {"id": ""}, ("flags",), _conversation),
    # With this flag the first worker looks at the conversation, and finds that it needs a person.
    Rewrite(
        "lanes",
        {"conversation": "", "name": ""},
        ("active",),
        _lane,
        insert=f"UPDATE conversations SET flags = flags | {_FEEDBACK_FLAG} WHERE id = $1",
    ),
    # These conditions fit no index, so that each page is read in the order of the key.
    Rewrite(
        "entries",
        {"conversation": "", "id": ""},
        ("rank",),
        _unread_entry,
        "line || '' IS NOT NULL",
    ),
    Rewrite(
        "steps",
        {"conversation": "", "turn": -1, "key": ""},
        (),
        _answer,
        "closed + 0 IS NULL",
        insert="INSERT INTO questions VALUES ($1, $2, $3, 0, $4)",
        page_rows=16,
    ),
    Rewrite(
        "steps",
        {"conversation": "", "turn": -1, "key": ""},
        ("position",),
        _open_step,
        "closed + 0 IS NULL",
        insert="INSERT INTO payloads VALUES ($1, $2, $3, $4, $5)",
        page_rows=16,
    ),
]
