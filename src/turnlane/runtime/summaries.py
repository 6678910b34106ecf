"""Finds the conversations that have changed lately, for watchers that may have missed them."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from turnlane.core.machine.command import GLOBAL
from turnlane.core.machine.tables import ALL
from turnlane.core.reads import listing
from turnlane.core.records import Conversation
from turnlane.runtime.reader import Reader

PAGE = 200


async def changed_since(reader: Reader, since: float) -> AsyncIterator[Conversation]:
    """Deleted ones too, the latest to change first."""
    before: listing.Place | None = (float(ALL), "")
    while before and before[0] >= since:
        lookup = partial(listing.page, flags=(), prefix="", before=before, limit=PAGE)
        page, before = await reader.read(GLOBAL, lookup)
        for conversation in page:
            if conversation.updated >= since:
                yield conversation
        await asyncio.sleep(0)
