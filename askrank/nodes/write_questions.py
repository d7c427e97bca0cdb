"""Turn the query into closed questions."""

from dataclasses import replace

from askrank.inference.context import Context
from askrank.query.names import without_names
from askrank.query.parsing import words
from askrank.questions.writing import closed_questions, shared_questions
from askrank.values.signals import WHOLE
from askrank.values.state import ParsedQuery, State, Update


async def write_questions(state: State, context: Context) -> Update:
    """Write a question for the whole query or for each of its conditions, and one for each key phrase."""
    questions = []
    for text in state.texts_in_view():
        phrases = _partial_phrases(state.parsed[text])[: context.settings.questions]
        shared = shared_questions(text, state, context)
        if phrases and not state.plan.params.weighs(WHOLE):
            # A small model says no to almost any long description, whatever it sees.
            shared = [question for question in shared if question.is_preference]
        questions += shared
        for phrase in phrases:
            about_it = closed_questions("check_phrase", text, state, context, phrase=phrase)
            questions += [replace(question, phrase=phrase) for question in about_it]
    return {"questions": questions}


def _partial_phrases(query: ParsedQuery) -> list[str]:
    """The key phrases that are less than the whole query."""
    whole = words(without_names(query.subject, query.names))
    return [phrase for phrase in query.phrases if words(phrase) != whole]
