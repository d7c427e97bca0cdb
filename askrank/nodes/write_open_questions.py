"""Have a language model write VISA's open questions."""

import asyncio
import re

from askrank.nodes.context import Context
from askrank.nodes.wording import words
from askrank.nodes.write_questions import about, whole_question
from askrank.tools.protocols import Write, object_schema
from askrank.values.errors import CallError
from askrank.values.state import Question, Reading, State, Update

_TOKENS_A_QUESTION = 16
_NUMBER = re.compile(r"\b(\d+|one|two|three|four|five|six|seven|eight|nine|ten|several|many|few|pair|couple|dozen)\b")


async def write_open_questions(state: State, context: Context) -> Update:
    """Three open questions, and the closed one for the verdict."""
    notes = list(state.notes)
    written = await asyncio.gather(*(_write(reading, notes, context) for reading in state.readings.values()))
    questions = []
    for text, open_ones in zip(state.readings, written, strict=True):
        questions += whole_question(text, state, context)
        questions += [Question(question, closed=False, about=about(text, state)) for question in open_ones]
    return {"questions": questions, "notes": notes}


def lawful_questions(reply: str, query: str) -> list[str]:
    """The questions in a line, a list or JSON that keep the paper's rules."""
    found = [" ".join(question.split()) for question in re.findall(r"[^\W\d_][^?\n\":.]*\?", reply)]
    own = set(words(query))
    return [
        question
        for question in dict.fromkeys(found)
        if (_NUMBER.search(query.lower()) or not question.lower().startswith("how many"))
        and (len(own) < 4 or len(own & set(words(question))) < 0.8 * len(own))
    ]


async def _write(reading: Reading, notes: list[str], context: Context) -> list[str]:
    if not context.wants("answers"):
        return []
    count = context.settings.questions or 3
    phrases = ", ".join(reading.phrases)
    prompt = context.prompts.fill("questions", count=count, query=reading.subject, phrases=phrases)
    texts = {"type": "array", "items": {"type": "string"}, "minItems": count, "maxItems": count}
    schema = object_schema("questions", texts)
    request = Write(prompt, _TOKENS_A_QUESTION * (count + 1), True, schema, copies=reading.subject, continues=True)
    try:
        [reply] = await context.ask("writer", [request])
        written = lawful_questions(reply.text, reading.subject)
    except CallError as error:
        notes.append(f"The questions come from a template, since the model could not write them: {error}")
        written = []
    spare = [context.prompts.fill("spare_question", phrase=phrase) for phrase in reading.phrases]
    return [reading.subject, *written][:count] if reading.is_question else [*written, *spare][:count]
