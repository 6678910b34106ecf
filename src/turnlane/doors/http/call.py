"""One authorized request, and what its caller is shown."""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace
from starlette.requests import Request

from turnlane.core.errors import Forbidden
from turnlane.core.types import (
    Access,
    Attachment,
    Item,
    LaneStatus,
    Message,
    Overview,
    Page,
    Status,
    Summary,
    TurnInfo,
    UncertainStep,
    Update,
)
from turnlane.doors.answers import for_person
from turnlane.inbox.commands import Commands


def is_unconfined(access: Access) -> bool:
    return access.operator and access.lanes is None and not access.prefix


def must_allow(access: Access, action: str) -> None:
    if access.allow is not None and action not in access.allow:
        raise Forbidden(f"You are not allowed the action {action!r} here.")


@dataclass(slots=True)
class Call:
    """What a route's function is given, beside the ids in its path and its body or query."""

    inbox: Commands
    request: Request
    access: Access

    def sender(self, chosen: str | None) -> str | None:
        """Who is writing. Raises `Forbidden` if someone but an operator names another."""
        if chosen is None or chosen == self.access.sender:
            return self.access.sender
        return self.operators("sender", chosen)

    def operators(self, field: str, chosen: str | None) -> str | None:
        """A field that only an operator may give. Raises `Forbidden`."""
        if chosen is not None and not self.access.operator:
            raise Forbidden(f"Only an operator may choose `{field}`. Leave it out.")
        return chosen

    def shown(self, answer: Any) -> Any:
        """An answer as this caller may see it, with its downloads under the mount's path.

        It copies what it changes, since one update goes to many watchers.
        """
        root = self.request.scope.get("root_path", "")
        if is_unconfined(self.access) and not root:
            return answer
        return self._shown(answer, root)

    def may_see(self, one: Any) -> bool:
        """Whether something of a list or a stream is in the caller's conversations and lanes."""
        access = self.access
        if isinstance(one, Summary):
            return one.id.startswith(access.prefix or "")
        if access.lanes is None or getattr(one, "lane", None) is None:
            return True
        if isinstance(one, Item) and one.kind in ("reset", "rewind", "summary"):
            return one.kind != "summary"  # which may tell of any lane
        return one.lane in access.lanes

    def _shown(self, value: Any, root: str) -> Any:
        def inner(part: Any) -> Any:
            return self._shown(part, root)

        operator, lanes = self.access.operator, self.access.lanes
        match value:
            case Update():
                is_open = operator or value.public or value.data is None
                return value if is_open else replace(value, data=None)
            case list():
                return [inner(part) for part in value if self.may_see(part)]
            case Page():
                return replace(value, items=inner(value.items))
            case Status(takeover=takeover):
                own = {n: inner(s) for n, s in value.lanes.items() if lanes is None or n in lanes}
                takeover = takeover if operator else takeover and replace(takeover, reason=None)
                timers, jobs = inner(value.timers), inner(value.jobs)
                return replace(value, lanes=own, timers=timers, jobs=jobs, takeover=takeover)
            case LaneStatus(queue=queue, turn=turn, uncertain=steps, failed=failed):
                lane = replace(value, queue=inner(queue), turn=inner(turn), failed=inner(failed))
                if operator:
                    return lane
                return replace(lane, uncertain=inner(steps), questions=for_person(value))
            case Message() | Item() if not self.may_see(value):
                raise Forbidden("That id is taken in a lane that is not yours. Use another.")
            case Message():
                return replace(value, attachments=inner(value.attachments))
            case Item():
                data = value.data if operator else None
                text = "" if value.kind == "rewind" and lanes is not None else value.text
                return replace(value, text=text, attachments=inner(value.attachments), data=data)
            case Attachment() if value.size is not None:
                return replace(value, url=root + value.url)
            case TurnInfo() if not operator:
                return replace(value, error=None, questions=for_person(value))
            case UncertainStep() if not operator:
                return replace(value, input=None)
            case Overview() if prefix := self.access.prefix:
                troubles = [one for one in value.troubles if one.conversation.startswith(prefix)]
                return replace(value, doors=[], troubles=troubles)
        return value
