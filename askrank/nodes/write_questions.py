"""Turn the key phrases into closed questions."""

from askrank.inference.context import Context
from askrank.query.names import without_names
from askrank.query.parsing import mid_sentence, words
from askrank.values.state import ParsedQuery, Question, State, Update


async def write_questions(state: State, context: Context) -> Update:
    """One question for the whole query, and one for each key phrase."""
    questions = []
    for text, reading in state.readings.items():
        questions += whole_question(text, state, context)
        for phrase in _parts(reading)[: context.settings.questions]:
            questions += _closed("check_phrase", text, state, context, phrase=phrase)
    return {"questions": questions}


def whole_question(text: str, state: State, context: Context) -> list[Question]:
    """The question that every recipe's verdict rests on. A query of nothing but names has none."""
    reading = state.readings[text]
    if not (query := without_names(reading.subject, reading.names)):
        return []
    if reading.is_question:
        return _closed("check_question", text, state, context, query=query)
    return _closed("check_query", text, state, context, query=mid_sentence(query))


def about(text: str, state: State) -> str | None:
    return None if state.items[0].text is None else text


def _closed(template: str, text: str, state: State, context: Context, **values: str) -> list[Question]:
    """Worded once for pictures and once for videos, if both are to be looked at."""
    kinds = sorted({item.media for item in state.items[: state.plan.looks]})
    return [
        Question(
            context.prompts.fill(template, media=media, **values),
            values.get("phrase"),
            about=about(text, state),
            media=media if len(kinds) > 1 else None,
        )
        for media in kinds
    ]


def _parts(reading: ParsedQuery) -> list[str]:
    whole = words(without_names(reading.subject, reading.names))
    return [phrase for phrase in reading.phrases if words(phrase) != whole]
