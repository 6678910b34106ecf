"""The store's workers, doors and troubles, as an operator sees them."""

from turnlane.core.limits import PAGE_ITEMS
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import ALL, ALL_DOORS, OPEN_TROUBLES
from turnlane.core.reads import views
from turnlane.core.types import DoorInfo, Overview, Trouble, WorkerInfo
from turnlane.core.workers.leases import NEVER, all_workers


def overview(state: State) -> Overview:
    workers = [w for w in all_workers(state) if w.expires > state.now]
    alive = {worker.id for worker in workers}
    return Overview(
        [
            WorkerInfo(
                worker.id,
                worker.name,
                views.moment(worker.started),
                None if worker.expires == NEVER else views.moment(worker.expires),
                [name or None for name in worker.agents],
            )
            for worker in workers
            if worker.has_agent
        ],
        [
            DoorInfo(door.name, door.worker, door.state, door.detail)
            if door.worker in alive
            else DoorInfo(door.name, None, "stopped", None)
            for door in state.scan(ALL_DOORS, (), "", ALL)
        ],
        [
            Trouble(row.conversation, row.cause, views.moment(row.since), views.moment(row.due))
            for row in state.scan(OPEN_TROUBLES, (), "", PAGE_ITEMS)
        ],
    )
