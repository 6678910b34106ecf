"""Adds to each batch the timers and the questions' deadlines that are due. They need no slot."""

from turnlane.core.events.timers import Fire
from turnlane.core.lanes.takeover import MeetDeadlines
from turnlane.core.machine.batch import Batch, Decision
from turnlane.runtime.agenda import WallAgenda
from turnlane.runtime.queue import BATCH_BYTES
from turnlane.store.contract import Writing

#: A batch fires as many as it could start, so that a burst builds no queue ahead of other work.
FEWEST_PER_BATCH = 16


class Alarms(WallAgenda):
    async def gather(self, transaction: Writing, batch: Batch, slots: int) -> list[Decision]:
        now, room, added = batch.snapshot.now, BATCH_BYTES, []
        self.backlog, most = False, max(slots, FEWEST_PER_BATCH)
        rows = await transaction.claim("due_alarms", now, most)
        for conversation, name, is_timer, size in rows:
            added.append(batch.add((Fire if is_timer else MeetDeadlines)(conversation, name)))
            if (room := room - size) < 0:
                break
        if len(rows) >= most or room < 0:
            self.backlog = True
        else:
            (times,) = await transaction.query("next_alarm", now)
            for due in times:
                self.watch(due, now)
        return added
