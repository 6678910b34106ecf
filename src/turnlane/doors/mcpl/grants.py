"""What a server advertises, what its operator allows, and the grant where the two meet."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from turnlane.core.errors import Invalid
from turnlane.doors.mcpl.fields import NAME_BYTES
from turnlane.doors.mcpl.rpc import Json

log = logging.getLogger("turnlane.mcpl")

#: All that this host implements, and so all that it ever grants.
IMPLEMENTED = (
    "tools",
    "pushEvents",
    "channels.register",
    "channels.incoming",
    "channels.lifecycle",
    "channels.publish",
)
_INJECT = "contextHooks.beforeInference.inject"
RECOGNISED = (
    *IMPLEMENTED,
    *("channels.streaming", "channels.acknowledge", "channels.typing"),
    *("modelInfo", "inferenceRequest", "inferenceRequest.streaming", "inferenceLifecycle"),
    "contextHooks.beforeInference.observe",
    *(f"{_INJECT}.system", f"{_INJECT}.beforeUser", f"{_INJECT}.afterUser"),
)
FEATURE_SETS = 1000

#: Every leaf is spelled out, since at least one server reads an omitted leaf as true.
HOST_MANIFEST: Json = {
    "version": "0.5",
    "pushEvents": True,
    "featureSets": True,
    "channels": {
        path.removeprefix("channels."): path in IMPLEMENTED
        for path in RECOGNISED
        if path.startswith("channels.")
    },
    "eventCoalescing": {
        "pushEvents": True,
        "channelsIncoming": True,
        "deferred": True,
        "channelScopedPush": True,
        # The least retention that an inbox accepts, so no later setting can break the promise.
        "retryWindowMs": 3_600_000,
    },
}


def allowed_paths(patterns: object) -> list[str]:
    """The implemented paths that an operator's `grant` names. Raises `Invalid` for a typo."""
    if isinstance(patterns, str | bytes | dict) or not isinstance(patterns, Iterable):
        raise Invalid('A grant must be a list of capability paths, such as ["pushEvents"].')
    allowed: set[str] = set()
    for pattern in patterns:
        if not isinstance(pattern, str) or not any(_leads_to(pattern, p) for p in RECOGNISED):
            known = ", ".join(IMPLEMENTED)
            raise Invalid(f"There is no capability path {pattern!r:.60}. Use any of {known}.")
        depth = pattern.count(".")
        paths = {p for p in IMPLEMENTED if p.count(".") == depth and _leads_to(pattern, p)}
        if not paths:
            log.warning("The grant %r gives nothing: it is no path that turnlane has.", pattern)
        allowed |= paths
    return [path for path in IMPLEMENTED if path in allowed]


def _leads_to(pattern: str, path: str) -> bool:
    wanted, segments = pattern.split("."), path.split(".")
    return len(wanted) <= len(segments) and all(
        want in ("*", segment) for want, segment in zip(wanted, segments, strict=False)
    )


@dataclass(frozen=True)
class Manifest:
    """A server's answer to `initialize`. One that is not `mcpl` is a plain MCP server."""

    mcpl: bool
    advertised: frozenset[str]
    #: Each declared feature set's `uses`, which is empty where that was not a list of strings.
    feature_sets: dict[str, list[str]]

    @classmethod
    def of(cls, result: object) -> Self:
        """Whatever is not in a known form advertises nothing."""
        capabilities = _member(result, "capabilities")
        manifest = _member(_member(capabilities, "experimental"), "mcpl")
        advertised = {path for path in IMPLEMENTED[1:] if _advertises(manifest, path)}
        if _member(capabilities, "tools") not in (None, False):
            advertised.add("tools")
        declared = _declared(_member(manifest, "featureSets"))
        return cls(isinstance(manifest, dict), frozenset(advertised), declared)

    def paths(self, allowed: Iterable[str], *, legacy: bool) -> list[str]:
        """The effective grant. A legacy server is not held to its advertisement of MCPL."""
        lenient = legacy and self.mcpl
        return [p for p in allowed if p in self.advertised or (lenient and p != "tools")]


def _member(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None


def _advertises(node: object, path: str) -> bool:
    for segment in path.split("."):
        if node is True:
            break
        node = _member(node, segment)
    return node is True or isinstance(node, dict)


def _declared(sets: object) -> dict[str, list[str]]:
    if isinstance(sets, list):
        pairs = [(_member(declaration, "name"), declaration) for declaration in sets]
    else:
        pairs = list(sets.items()) if isinstance(sets, dict) else []
    return {
        name: _uses(_member(declaration, "uses"))
        for name, declaration in pairs[:FEATURE_SETS]
        if isinstance(name, str) and 0 < len(name) <= NAME_BYTES and name.isprintable()
    }


def _uses(uses: object) -> list[str]:
    """Sorted, with any number of unknown paths as one, so that what is stored stays small."""
    if not isinstance(uses, list) or not all(isinstance(path, str) for path in uses):
        return []
    return sorted({path if path in RECOGNISED else "an unknown path" for path in uses})
