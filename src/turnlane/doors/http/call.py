"""One authorized request, and what its caller is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace
from starlette.requests import Request

from turnlane.core.errors import Forbidden
from turnlane.core.types import (
    Access,
    Attachment,
    Item,
    LaneStatus,
    Message,
    Page,
    Question,
    Status,
    TurnInfo,
    UncertainStep,
    Update,
)

if TYPE_CHECKING:
    from turnlane.inbox import Inbox


@dataclass(slots=True)
class Call:
    """What a route's function is given, beside the ids in its path and its body or query."""

    inbox: "Inbox"
    request: Request
    access: Access

    def sender(self, chosen: str | None) -> str | None:
        """Who is writing. Raises `Forbidden` if someone but an operator names another."""
        if chosen is None or chosen == self.access.sender:
            return self.access.sender
        if not self.access.operator:
            raise Forbidden("Only an operator may choose `sender`. Leave it out.")
        return chosen

    def shown(self, answer: Any) -> Any:
        """An answer without what is for operators, and with its downloads under the mount's path.

        It copies what it changes, since one update goes to many watchers.
        """
        root = self.request.scope.get("root_path", "")
        if self.access.operator and not root:
            return answer
        return _shown(answer, self.access.operator, root)


def _shown(value: Any, operator: bool, root: str) -> Any:
    def inner(part: Any) -> Any:
        return _shown(part, operator, root)

    match value:
        case Update():
            return value if operator or value.data is None else replace(value, data=None)
        case list():
            return [inner(part) for part in value]
        case Page():
            return replace(value, items=inner(value.items))
        case Status():
            return replace(value, lanes={name: inner(lane) for name, lane in value.lanes.items()})
        case LaneStatus(queue=queue, turn=turn, uncertain=steps):
            lane = replace(value, queue=inner(queue), turn=inner(turn), uncertain=inner(steps))
            return lane if operator else replace(lane, questions=_for_person(value.questions))
        case Message():
            return replace(value, attachments=inner(value.attachments))
        case Item():
            data = value.data if operator else None
            return replace(value, attachments=inner(value.attachments), data=data)
        case Attachment() if value.size is not None:
            return replace(value, url=root + value.url)
        case TurnInfo() if not operator:
            return replace(value, error=None, questions=_for_person(value.questions))
        case UncertainStep() if not operator:
            return replace(value, input=None)
    return value


def _for_person(questions: Sequence[Question]) -> list[Question]:
    return [question for question in questions if question.audience == "person"]
