"""Turn the key phrases into closed questions."""

from askrank.nodes.context import Context
from askrank.nodes.names import without_names
from askrank.nodes.wording import mid_sentence, words
from askrank.values.state import Question, Reading, State, Update


async def write_questions(state: State, context: Context) -> Update:
    """One question for the whole query, and one for each key phrase."""
    questions = []
    for text, reading in state.readings.items():
        questions += whole_question(text, state, context)
        questions += [
            Question(
                context.prompts.fill("check_phrase", media=state.plan.setup.media, phrase=phrase),
                phrase,
                about=about(text, state),
            )
            for phrase in _parts(reading)[: context.settings.questions]
        ]
    return {"questions": questions}


def whole_question(text: str, state: State, context: Context) -> list[Question]:
    """The question that every recipe's verdict rests on. A query of nothing but names has none."""
    reading = state.readings[text]
    if not (query := without_names(reading.subject, reading.names)):
        return []
    template, query = ("check_question", query) if reading.is_question else ("check_query", mid_sentence(query))
    return [
        Question(context.prompts.fill(template, media=state.plan.setup.media, query=query), about=about(text, state))
    ]


def about(text: str, state: State) -> str | None:
    return None if state.items[0].text is None else text


def _parts(reading: Reading) -> list[str]:
    whole = words(without_names(reading.subject, reading.names))
    return [phrase for phrase in reading.phrases if words(phrase) != whole]
