"""Short runs of the torture, and proof that its audit notices each kind of broken promise."""

import asyncio
import copy
import re
import subprocess
import sys
from pathlib import Path

import pytest
from msgspec.structs import replace

from torture import ordeal
from torture.audit import audit
from torture.journal import Journal, Line
from turnlane import Inbox

pytestmark = pytest.mark.timeout(400)


@pytest.fixture(scope="module")
def sqlite_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torture")
    db = str(folder / "turnlane.db")
    return db, asyncio.run(ordeal.run(db, folder, kills=10, workers=1))


@pytest.fixture
def evidence(sqlite_run):
    return copy.deepcopy(sqlite_run[1].evidence)


def test_kills_on_sqlite_break_no_promise(sqlite_run, evidence):
    assert audit(evidence) == []
    assert {"send", "push", "answer", "post", "hand_back", "compact", "rewind"} <= set(
        sqlite_run[1].acknowledged
    )
    assert list(evidence.of_kind("cancelled")) and list(evidence.of_kind("shown"))
    assert len(list(evidence.of_kind("began"))) > len(list(evidence.of_kind("ended")))


@pytest.mark.postgres
def test_ten_kills_among_three_postgres_workers_break_no_promise():
    command = [sys.executable, "-m", "torture", "--kills", "10", "--store", "postgres"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "postgres: 10 SIGKILLs, 3 running" in done.stdout
    assert re.search(r"turns completed +[1-9]", done.stdout)


async def test_the_audit_notices_what_is_missing_from_a_real_store(sqlite_run, evidence):
    db, _ = sqlite_run
    async with Inbox(db) as inbox:
        await inbox.delete("chat0")
    evidence.transcripts = await ordeal.transcripts(db, evidence.transcripts)
    lost = {finding.detail for finding in audit(evidence) if finding.kind == "lost"}
    sent = [entry for entry in evidence.entries if entry.conversation == "chat0" and not entry.gone]
    assert lost == {f"{entry.name} is unread" for entry in sent} != set()


def first(evidence, kind):
    return next(line for line in evidence.of_kind(kind) if line.conversation.startswith("chat"))


def two_of_a_lane(evidence, *kinds):
    """A transcript, and the indexes in it of two items of one lane."""
    for conversation, items in evidence.transcripts.items():
        found = [i for i, item in enumerate(items) if item.kind in kinds and item.lane == "main"]
        if conversation.startswith("chat") and len(found) > 1:
            return items, found[0], found[-1]
    raise AssertionError("The run was too short.")


def lose_an_edit(evidence):
    next(entry for entry in evidence.entries if not entry.gone).texts = {"newer"}


def forget_a_message(evidence):
    evidence.entries[0].forgotten = True


def lose_a_delivery(evidence):
    outgoing = first(evidence, "delivered").outgoing
    evidence.lines = [line for line in evidence.lines if line.outgoing != outgoing]


def lose_a_reply(evidence):
    items, index, _ = two_of_a_lane(evidence, "reply")
    del items[index]


def invent_a_result(evidence):
    evidence.lines.append(replace(first(evidence, "result"), texts=("99",)))


def store_twice(evidence):
    items, index, _ = two_of_a_lane(evidence, "message", "event")
    items.insert(index, items[index])


def read_in_two_turns(evidence):
    evidence.lines.append(replace(first(evidence, "began"), turn="another"))


def repeat_an_effect(evidence):
    evidence.lines.append(first(evidence, "effect"))


def deliver_under_a_new_id(evidence):
    evidence.lines.append(replace(first(evidence, "delivered"), outgoing="another"))


def swap_two_entries(evidence):
    items, a, b = two_of_a_lane(evidence, "message", "event")
    items[a], items[b] = items[b], items[a]


def deliver_an_old_reply_last(evidence):
    items, index, _ = two_of_a_lane(evidence, "reply")
    old = (line for line in evidence.of_kind("delivered") if line.texts == (items[index].text,))
    evidence.lines.append(next(old))


def leave_a_lane_waiting(evidence):
    evidence.statuses["chat0"].lanes["main"].state = "waiting"


def leave_a_turn_cut(evidence):
    items, index, _ = two_of_a_lane(evidence, "message", "event")
    items[index].turn_state = "interrupted"


def start_beside_a_live_attempt(evidence):
    ended = first(evidence, "ended")
    evidence.lines.insert(evidence.lines.index(ended), replace(ended, kind="began", attempt=99))


def bring_back_what_was_withdrawn(evidence):
    next(entry for entry in evidence.entries if not entry.gone).gone = True


def read_what_was_held(evidence):
    evidence.lines.insert(0, replace(first(evidence, "began"), kind="held"))


def lose_what_was_waited_for(evidence):
    del evidence.waiting_replies[0]


def report_twice(evidence):
    evidence.waiting_replies.append(evidence.waiting_replies[0])


def ask_under_a_new_id(evidence):
    asked = next(evidence.of_kind("asked"))
    evidence.lines.append(replace(asked, texts=(asked.texts[0], "another", asked.texts[2])))


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (lose_an_edit, "lost"),
        (forget_a_message, "lost"),
        (lose_a_delivery, "lost"),
        (lose_a_reply, "lost"),
        (invent_a_result, "lost"),
        (lose_what_was_waited_for, "lost"),
        (report_twice, "repeated"),
        (ask_under_a_new_id, "repeated"),
        (store_twice, "repeated"),
        (read_in_two_turns, "repeated"),
        (repeat_an_effect, "repeated"),
        (deliver_under_a_new_id, "repeated"),
        (swap_two_entries, "reordered"),
        (deliver_an_old_reply_last, "reordered"),
        (leave_a_lane_waiting, "stranded"),
        (leave_a_turn_cut, "stranded"),
        (start_beside_a_live_attempt, "overlapped"),
        (bring_back_what_was_withdrawn, "unbidden"),
        (read_what_was_held, "unbidden"),
    ],
)
def test_the_audit_names_a_planted_fault(evidence, fault, kind):
    fault(evidence)
    assert kind in {finding.kind for finding in audit(evidence)}


def operated(evidence, kind):
    """The first line of a kind, and the transcript of its conversation."""
    line = next(evidence.of_kind(kind))
    return line, evidence.operated[line.conversation]


def show_a_provisional_attempt(evidence):
    evidence.lines.append(replace(next(evidence.of_kind("cancelled")), kind="shown"))


def give_a_provisional_attempt_an_effect(evidence):
    evidence.lines.append(replace(next(evidence.of_kind("cancelled")), kind="effect"))


def lose_a_post(evidence):
    line, items = operated(evidence, "posted")
    items[:] = [item for item in items if item.text != line.texts[0]]


def store_a_post_twice(evidence):
    line, items = operated(evidence, "posted")
    items += [item for item in items if item.text == line.texts[0]]


def keep_a_post_in(evidence):
    text = next(evidence.of_kind("posted")).texts[0]
    evidence.lines = [line for line in evidence.lines if line.texts != (text,)]


def deliver_a_post_under_a_new_id(evidence):
    line = next(evidence.of_kind("posted"))
    evidence.lines.append(replace(line, kind="went_out", texts=line.texts[:1], outgoing="another"))


def reply_inside_a_takeover(evidence):
    line, items = operated(evidence, "taken_over")
    next(item for item in items if item.position == int(line.texts[1])).turn = "t1"


def lose_a_summary(evidence):
    _, items = operated(evidence, "compacted")
    items[:] = [item for item in items if item.kind != "summary"]


def compact_twice(evidence):
    _, items = operated(evidence, "compacted")
    items += [item for item in items if item.kind == "summary"]


def lose_a_rewind(evidence):
    _, items = operated(evidence, "rewound")
    items[:] = [item for item in items if item.kind != "rewind"]


def rewind_twice(evidence):
    _, items = operated(evidence, "rewound")
    items += [item for item in items if item.kind == "rewind"]


def send_again_twice(evidence):
    line, items = operated(evidence, "rewound")
    items += [item for item in items if (item.kind, item.turn) == ("message", line.turn)]


def leave_a_rewound_turn_in_the_history(evidence):
    line, items = operated(evidence, "rewound")
    next(item for item in items if item.turn == line.turn).rewound = False


def rewind_too_far(evidence):
    operated(evidence, "rewound")[1][0].rewound = True


def refuse_a_repeat(evidence):
    evidence.lines.append(replace(next(evidence.of_kind("rewound")), kind="refused"))


@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [
        (show_a_provisional_attempt, "unbidden", "showed its text"),
        (give_a_provisional_attempt_an_effect, "unbidden", "had its effect"),
        (lose_a_post, "lost", "is not stored"),
        (store_a_post_twice, "repeated", "is stored at"),
        (keep_a_post_in, "lost", "never went out"),
        (deliver_a_post_under_a_new_id, "repeated", "under 2 ids"),
        (reply_inside_a_takeover, "unbidden", "inside a takeover"),
        (lose_a_summary, "lost", "is not stored"),
        (compact_twice, "repeated", "is stored at"),
        (lose_a_rewind, "lost", "lacks the rewind"),
        (rewind_twice, "repeated", "has the rewind"),
        (send_again_twice, "repeated", "has operated"),
        (leave_a_rewound_turn_in_the_history, "lost", "rewound is False"),
        (rewind_too_far, "unbidden", "rewound is True"),
        (refuse_a_repeat, "lost", "was refused"),
    ],
)
def test_the_audit_names_a_fault_of_a_head_start_or_an_operator(evidence, fault, kind, words):
    fault(evidence)
    assert any(found.kind == kind and words in found.detail for found in audit(evidence))


def test_a_line_that_a_kill_cut_short_spoils_no_other(tmp_path):
    (tmp_path / "journal").write_bytes(b'\n{"kind":"beg')
    journal = Journal(tmp_path / "journal")
    assert journal.lines() == []
    journal.add(Line("effect", "c", "main"))
    assert journal.lines() == [Line("effect", "c", "main")]
    journal.close()
