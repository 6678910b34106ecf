"""Backs up a SQLite store while its inbox goes on writing."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from turnlane.core.errors import Invalid, StoreUnavailable
from turnlane.store.sqlite import file


def require_store(path: Path) -> None:
    """Raise unless `path` is a turnlane store. Opening it as an inbox would create one."""
    if not path.is_file():
        raise StoreUnavailable(f"There is no store at {path}. Give the path of a database file.")
    try:
        with closing(_reader(path)) as source:
            (application,) = source.execute("PRAGMA application_id").fetchone()
    except sqlite3.Error as error:
        raise StoreUnavailable(f"Cannot read {path} as a turnlane store: {error}.") from None
    if application != file.APPLICATION_ID:
        raise StoreUnavailable(f"{path} is not a turnlane store. Check the path.")


def back_up(path: Path, target: Path) -> None:
    """Write one moment of the store to a new file, which appears only when whole and synced."""
    require_store(path)
    # SQLite would replay a log that an earlier database left under this name into the backup.
    for taken in (target, Path(f"{target}-wal"), Path(f"{target}-journal")):
        if os.path.lexists(taken):
            raise Invalid(f"{taken} already exists. Give the path of a new file.")
    try:
        with tempfile.TemporaryDirectory(prefix=f".{target.name}.", dir=target.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(mode=path.stat().st_mode & 0o666 | 0o600)
            with closing(_reader(path)) as source:
                source.execute("VACUUM INTO ?", (str(draft.absolute()),))
            _check(draft)
            _sync(draft, os.O_RDWR)
            draft.rename(target)
        if os.name == "posix":
            _sync(target.parent, os.O_RDONLY)
    except OSError as error:
        raise StoreUnavailable(f"Cannot write {target}: {error.strerror}.") from None
    except sqlite3.Error as error:
        raise StoreUnavailable(f"Cannot back up {path} to {target}: {error}.") from None


def _reader(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, isolation_level=None)


def _check(draft: Path) -> None:
    with closing(_reader(draft)) as written:
        (verdict,) = written.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise sqlite3.DatabaseError(verdict)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
