"""The core's refusals, under MCPL's error codes."""

from collections.abc import Iterator
from contextlib import contextmanager

from turnlane.core.errors import ShuttingDown, StoreUnavailable
from turnlane.core.events.sources import Denial, Denied
from turnlane.doors.mcpl.rpc import TRY_AGAIN, RpcError

CAPABILITY_DENIED = -32002
CODES: dict[Denial, int] = {
    "set_disabled": -32001,
    "capability": CAPABILITY_DENIED,
    "set_undeclared": -32003,
    "channel_forbidden": -32017,
    "channel_unknown": -32023,
}
_FIELDS = {"capability": "capability", "channel": "channelId", "feature_set": "featureSet"}


def not_granted(path: str) -> RpcError:
    return RpcError(CAPABILITY_DENIED, f"{path} is not granted.", {"capability": path})


@contextmanager
def as_rpc_errors() -> Iterator[None]:
    try:
        yield
    except Denied as denied:
        about = {_FIELDS[name]: value for name, value in denied.about.items()}
        raise RpcError(CODES[denied.kind], str(denied), about) from None
    except (StoreUnavailable, ShuttingDown) as error:
        # The store's own message may name its path or host, which is not the server's business.
        message = "The host could not store it. Send it again."
        raise RpcError(TRY_AGAIN, message, {"reason": error.code}) from None
