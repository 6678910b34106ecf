"""Which questions a person is asked, and what they have typed as the answer to one."""

from turnlane.core.types import LaneStatus, Question, TurnInfo


def for_person(of: LaneStatus | TurnInfo | None) -> list[Question]:
    """Its questions, without those that are for an operator."""
    return [each for each in of.questions if each.audience == "person"] if of else []


def fitting(question: Question, text: str) -> str | None:
    """The option that the text spells, in any case. With no options, any text fits."""
    if not question.options or text in question.options:
        return text
    typed = text.strip().casefold()
    return next((option for option in question.options if option.casefold() == typed), None)
