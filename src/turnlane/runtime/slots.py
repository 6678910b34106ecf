"""How many more turns, or deliveries, this worker may start."""


class Slots:
    """Those who run the work count it here, and the scheduler reads `free`."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.used = 0
        #: The reasons to start nothing, whatever is free.
        self.halts: set[str] = set()

    @property
    def free(self) -> int:
        return 0 if self.halts else max(self._limit - self.used, 0)


class TurnSlots(Slots):
    """Also knows the running attempts of turns that may be what kills the worker."""

    def __init__(self, limit: int) -> None:
        super().__init__(limit)
        self.suspects: set[object] = set()
