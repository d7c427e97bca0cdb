"""Turn the key phrases into closed questions."""

from askrank.inference.context import Context
from askrank.query.names import without_names
from askrank.query.parsing import mid_sentence, words
from askrank.values.state import ParsedQuery, Question, State, Update


async def write_questions(state: State, context: Context) -> Update:
    """Write one question for the whole query, and one for each key phrase."""
    questions = []
    for text, query in state.parsed.items():
        questions += whole_question(text, state, context)
        for phrase in _partial_phrases(query)[: context.settings.questions]:
            questions += _closed("check_phrase", text, state, context, phrase=phrase)
    return {"questions": questions}


def whole_question(text: str, state: State, context: Context) -> list[Question]:
    """The question that every recipe's verdict rests on. A query of nothing but names has none."""
    query = state.parsed[text]
    subject = without_names(query.subject, query.names)
    if not subject:
        return []
    if query.is_question:
        return _closed("check_question", text, state, context, query=subject)
    return _closed("check_query", text, state, context, query=mid_sentence(subject))


def about(text: str, state: State) -> str | None:
    """What `Question.about` is for a question that was written for this text."""
    return None if text == state.query else text


def _closed(template: str, text: str, state: State, context: Context, **values: str) -> list[Question]:
    """One question, worded once for pictures and once for videos if both are to be looked at."""
    kinds = sorted({candidate.kind or "picture" for candidate in state.candidates[: state.plan.counts.looks]})
    return [
        Question(
            context.prompts.fill(template, media=kind, **values),
            phrase=values.get("phrase"),
            about=about(text, state),
            media=kind if len(kinds) > 1 else None,
        )
        for kind in kinds
    ]


def _partial_phrases(query: ParsedQuery) -> list[str]:
    """The key phrases that are less than the whole query."""
    whole = words(without_names(query.subject, query.names))
    return [phrase for phrase in query.phrases if words(phrase) != whole]
