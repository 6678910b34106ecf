"""Looks after the disk that a SQLite store is on, so that Delete works when it is full.

Every commit is first written to the log, and a checkpoint later copies it into the file. On a full
disk the log cannot grow, and cannot be emptied either if the file would have to grow. So a reserve
is kept in a file beside the store, and the log never runs further ahead of the file than that.
"""

import os
import shutil
import sqlite3
from contextlib import suppress
from pathlib import Path

from turnlane.core.limits import KIB, MIB

#: The reserve grows with the store, between these sizes and up to this share of the disk.
LEAST_RESERVE, MOST_RESERVE = 512 * KIB, 16 * MIB
RESERVE_SHARE = 1 / 8
#: With less than this free, the disk is short of space.
SHORT_BYTES = 128 * MIB
#: Refilling the reserve leaves this much for ordinary commits.
HEADROOM = 256 * KIB
VACUUM_PAGES = 32

#: A sync is quicker once the log has stopped growing, so a small store keeps it short. In a large
#: one each busy conversation has pages of its own, and a long log saves copying them so often.
SHORT_LOG_PAGES, LONG_LOG_PAGES = 2000, 16_000
LARGE_STORE_BYTES = 256 * MIB


def is_full(error: sqlite3.Error) -> bool:
    """A quota, or a limit on a file's size, shows as a failed write and not as a full disk."""
    names = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")
    return getattr(error, "sqlite_errorname", "") in names


def _reserve_of(path: Path) -> Path:
    return Path(f"{os.path.realpath(path)}.reserve")


def make_room_to_open(path: Path) -> None:
    """Opening makes the log and its index, which a full disk has no room for."""
    with suppress(OSError):
        if shutil.disk_usage(path).free < HEADROOM:
            _reserve_of(path).unlink()


class Space:
    """Its methods use the writer's connection, between transactions unless they say otherwise."""

    def __init__(self, path: Path, writer: sqlite3.Connection) -> None:
        self._path, self._writer = Path(os.path.realpath(path)), writer
        self._reserve = _reserve_of(path)
        self._page_bytes = self._pragma("page_size")
        #: How much more may be written before the disk is looked at again.
        self._until_tended = 0
        #: Its checkpoints are long, so its commits belong in a thread.
        self.is_large = False

    def _pragma(self, name: str) -> int:
        value: int = self._writer.execute(f"PRAGMA {name}").fetchone()[0]
        return value

    def _free(self) -> int:
        return shutil.disk_usage(self._path.parent).free

    def is_short(self) -> bool:
        with suppress(OSError):
            return self._free() < SHORT_BYTES
        return False

    def has_room_for(self, size: int) -> bool:
        """Within a transaction: whether this much more fits, in the log and then in the file."""
        with suppress(OSError):
            reusable = self._pragma("freelist_count") * self._page_bytes
            return self._free() > size + max(size - reusable, 0) + HEADROOM
        return True

    def wrote(self, size: int) -> None:
        self._until_tended -= size

    @property
    def needs_tending(self) -> bool:
        return self._until_tended <= 0

    def tend(self) -> None:
        """Fit the log and the reserve to the store and the disk. A failure is left for later."""
        self._until_tended = HEADROOM
        with suppress(OSError, sqlite3.Error):
            self._writer.execute("PRAGMA secure_delete = ON")  # so that Delete overwrites the text
            size = self._pragma("page_count") * self._page_bytes
            disk = shutil.disk_usage(self._path.parent)
            wanted = min(
                max(2 * size, LEAST_RESERVE), MOST_RESERVE, int(disk.total * RESERVE_SHARE)
            )
            self.is_large = size > LARGE_STORE_BYTES
            pages = LONG_LOG_PAGES if self.is_large else SHORT_LOG_PAGES
            self._writer.execute(f"PRAGMA wal_autocheckpoint = {pages}")
            if disk.free < SHORT_BYTES:
                self._empty_log()
            else:
                self._until_tended = wanted // 4
                if size - self._path.stat().st_size > MOST_RESERVE / 2:
                    self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            self._fill_reserve(wanted)

    def _fill_reserve(self, wanted: int) -> None:
        with self._reserve.open("ab", buffering=0) as reserve:
            # Random bytes, since a file system that compresses would keep no space for zeros.
            lacking = max(min(wanted - reserve.tell(), self._free() - HEADROOM), 0)
            block = os.urandom(min(lacking, MIB))
            for left in range(lacking, 0, -MIB):
                reserve.write(block[:left])

    def _empty_log(self) -> None:
        """Copy the log into the file, and give the log's space back to the disk."""
        with suppress(sqlite3.Error):
            self._writer.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def make_room(self, with_reserve: bool) -> None:
        """Free what can be freed for the next commit. `tend` takes the reserve back after it."""
        self._until_tended = 0
        if with_reserve:
            # Overwriting the pages that it frees would need as much log as they hold.
            self._writer.execute("PRAGMA secure_delete = FAST")
            with suppress(OSError):
                self._reserve.unlink()
        self._empty_log()

    def shrink(self) -> None:
        """Give the file's free pages back to the disk, if it was created able to."""
        with suppress(sqlite3.Error):
            self._empty_log()
            while self._pragma("auto_vacuum") and self._pragma("freelist_count"):
                self._writer.executescript(f"PRAGMA incremental_vacuum({VACUUM_PAGES})")
                self._empty_log()
