"""Adds to each batch the timers and the questions' deadlines that are due. They need no slot."""

from turnlane.core.events.timers import Fire
from turnlane.core.machine.batch import Batch, Decision
from turnlane.core.turns.questions import ExpireQuestions
from turnlane.runtime.agenda import WallAgenda
from turnlane.runtime.queue import BATCH_BYTES
from turnlane.store.contract import Writing

ALARMS_PER_BATCH = 128


class Alarms(WallAgenda):
    async def gather(self, transaction: Writing, batch: Batch) -> list[Decision]:
        now, room, added = batch.snapshot.now, BATCH_BYTES, []
        self.backlog = False
        rows = await transaction.claim("due_alarms", now, ALARMS_PER_BATCH)
        for conversation, name, is_timer, size in rows:
            added.append(batch.add((Fire if is_timer else ExpireQuestions)(conversation, name)))
            if (room := room - size) < 0:
                break
        if len(rows) >= ALARMS_PER_BATCH or room < 0:
            self.backlog = True
        else:
            (times,) = await transaction.query("next_alarm", now)
            for due in times:
                self.watch(due, now)
        return added
