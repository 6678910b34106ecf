"""A job's id is its root conversation's, with a suffix. Its questions and steps end alike.

So an id that is given on one conversation can only name a job under the same root.
"""

import hashlib
import re

from turnlane.core.limits import ID_BYTES

MARK = "~job-"
_SUFFIX = re.compile(rf"{MARK}[0-9a-f]{{20}}\Z")
_STEM_BYTES = ID_BYTES - len(MARK) - 20


def suffix_of(id: str) -> str:
    """What names a job at the end of an id, or `""`."""
    found = _SUFFIX.search(id) if MARK in id else None
    return found[0] if found else ""


def is_job(conversation: str) -> bool:
    return bool(suffix_of(conversation))


def stem(conversation: str) -> str:
    """How the ids of all the jobs under its root begin: with the root's id, if that leaves room."""
    if suffix := suffix_of(conversation):
        return conversation.removesuffix(suffix)
    whole = conversation.encode()
    if len(whole) <= _STEM_BYTES:
        return conversation
    digest = hashlib.blake2b(whole, digest_size=16).hexdigest()
    return whole[: _STEM_BYTES - len(digest)].decode(errors="ignore") + digest


def job_id(parent: str, key: str) -> str:
    """The id of a job, from a key of at least 20 hex digits."""
    return f"{stem(parent)}{MARK}{key[:20]}"


def handle_of(job: str) -> str:
    """The digits from which `job_id` makes this id again."""
    return suffix_of(job).removeprefix(MARK)


def home_of(conversation: str, id: str) -> str:
    """The job that `id` names, under the same root, or else the conversation itself."""
    suffix = suffix_of(id)
    return stem(conversation) + suffix if suffix else conversation
