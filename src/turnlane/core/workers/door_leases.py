"""Which worker runs each door. A door's lease lasts as long as its worker's."""

from turnlane.core.machine.command import Command
from turnlane.core.machine.state import State
from turnlane.core.machine.tables import DOORS
from turnlane.core.records import DoorLease
from turnlane.core.workers.leases import all_workers


class ClaimDoors(Command[list[str]]):
    """Take each of these doors that no known worker has. Returns those that this one holds."""

    names: list[str]

    def apply(self, state: State) -> list[str]:
        known = {worker.id for worker in all_workers(state)}
        state.require([(DOORS, (name,)) for name in self.names])
        held = []
        for name in self.names:
            door = state.get(DOORS, name)
            if door is None or door.worker not in known:
                state.save(door := DoorLease(name, state.host.worker))
            if door.worker == state.host.worker:
                held.append(name)
        return held


class Report(Command[None]):
    """Say how a door that this worker holds is doing."""

    name: str
    state: str
    detail: str | None

    def apply(self, state: State) -> None:
        door = state.get(DOORS, self.name)
        report = DoorLease(self.name, state.host.worker, self.state, self.detail)
        if door and door.worker == report.worker and door != report:
            state.save(report)
