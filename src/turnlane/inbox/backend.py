"""The parts of an open inbox that its commands, reads and doors use."""

import asyncio
from dataclasses import dataclass, field

from turnlane.runtime.committer import Committer
from turnlane.runtime.feed import Feed
from turnlane.runtime.reader import Reader
from turnlane.runtime.seams import Ids
from turnlane.runtime.tasks import Tasks


@dataclass(frozen=True)
class Backend:
    committer: Committer
    reader: Reader
    feed: Feed
    ids: Ids
    tasks: Tasks
    loop: asyncio.AbstractEventLoop
    #: The sources that have been warned of an event which landed in another conversation.
    warned: set[str] = field(default_factory=set)
