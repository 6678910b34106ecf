"""Takes what a person has typed as the answer to a question."""

from turnlane.core.types import Question


def fitting(question: Question, text: str) -> str | None:
    """The option that the text spells, in any case. With no options, any text fits."""
    if not question.options or text in question.options:
        return text
    typed = text.strip().casefold()
    return next((option for option in question.options if option.casefold() == typed), None)
