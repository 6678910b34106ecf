"""Stands between an inbox and its store, so that the store can go away as it does in a crash."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any

from turnlane.core.errors import StoreUnavailable
from turnlane.testing.clock import Clock


class Power:
    """Pass `Seams(wrap_store=power.wrap)`. With a clock, time stands still in transactions.

    Once it is `gone`, nothing is read or stored. `watch` hears "before" and "after" each commit.
    """

    def __init__(self, clock: Clock | None = None) -> None:
        self.gone = False
        self.watch: Callable[[str], None] = lambda moment: None
        self.busy = clock.busy if clock else contextlib.nullcontext

    def wrap(self, store: Any) -> Any:
        return _Store(store, self)

    def transaction(self, inner: Any) -> Any:
        return Transaction(inner, self)

    async def commit(self, transaction: Any, *arguments: Any) -> Any:
        self._pass("before")
        result = await transaction.commit(*arguments)
        self._pass("after")
        return result

    def _pass(self, moment: str) -> None:
        if not self.gone:
            self.watch(moment)
        if self.gone:
            raise self.failure()

    def failure(self) -> StoreUnavailable:
        return StoreUnavailable("The test has cut the power to this inbox.")


class _Wrapper:
    def __init__(self, inner: Any, power: Power) -> None:
        self.__dict__.update(_inner=inner, _power=power)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, value)


class Transaction(_Wrapper):
    async def commit(self, *arguments: Any) -> Any:
        return await self._power.commit(self._inner, *arguments)


class _Store(_Wrapper):
    async def open(self, *arguments: Any, **keywords: Any) -> Any:
        with self._power.busy():
            return await self._inner.open(*arguments, **keywords)

    async def close(self) -> None:
        with self._power.busy():
            await self._inner.close()

    def read(self, *arguments: Any, **keywords: Any) -> Any:
        return self._transaction(lambda: self._inner.read(*arguments, **keywords))

    def write(self, *arguments: Any, **keywords: Any) -> Any:
        return self._transaction(lambda: self._inner.write(*arguments, **keywords))

    @contextlib.asynccontextmanager
    async def _transaction(self, begin: Callable[[], Any]) -> AsyncIterator[Any]:
        if self._power.gone:
            raise self._power.failure()
        with self._power.busy():
            async with begin() as transaction:
                yield self._power.transaction(transaction)
