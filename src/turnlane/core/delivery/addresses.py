"""Where a reply goes. It never goes somewhere on a guess."""

from turnlane.core.lanes import lines
from turnlane.core.records import Address, Entry, Lane, TurnRow

#: What is addressed to this door is stored and not sent. Its destination says why.
NOWHERE = "/nowhere"
SEVERAL = Address(NOWHERE, "several_addresses")
NO_CHANNEL = Address(NOWHERE, "no_channel")
NO_ADDRESS = Address(NOWHERE, "no_address")

_MESSAGE, _ADDRESSED_EVENT, _EVENT = 3, 2, 1


def note(lane: Lane, address: Address | None) -> None:
    """An entry that can start a turn has named its address."""
    if address and address != lane.named:
        last = _last_named(lane)
        lane.has_had_several |= last not in (None, address)
        lane.named = address


def _last_named(lane: Lane) -> Address | None:
    """Format 1 kept only where the last reply went."""
    return lane.named or (None if is_nowhere(lane.address) else lane.address)


def is_nowhere(address: Address | None) -> bool:
    return address is not None and address.door == NOWHERE


def of_lane(lane: Lane) -> Address | None:
    """The lane's one address, for what has none of its own."""
    return SEVERAL if lane.has_had_several else _last_named(lane)


def claim_reply(lane: Lane, turn: TurnRow, entry: Entry) -> None:
    """A reply answers the newest message, or else the newest waking event with an address."""
    if entry.kind == "message":
        strength = _MESSAGE
    elif entry.line in lines.WAKING:
        strength = _ADDRESSED_EVENT if entry.address else _EVENT
    else:
        return
    if strength == _EVENT and turn.claim[0] <= _EVENT:
        _fall_back(lane, entry, is_first=not turn.claim[0])
    if (strength, entry.number) > turn.claim:
        turn.claim, turn.reply_to = (strength, entry.number), entry.id
        if strength > _EVENT:
            lane.address, lane.reply_to = entry.address, entry.id


def _fall_back(lane: Lane, event: Entry, is_first: bool) -> None:
    """After a message with no address there is nothing to fall back on, and none is sought."""
    if lane.address and is_first:
        lane.address = of_lane(lane)
    origin = event.event.origin if event.event else None
    if lane.address and origin and origin.door == lane.address.door:
        lane.named, lane.address = lane.address, NO_CHANNEL
