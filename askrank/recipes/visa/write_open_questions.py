"""Have a language model write VISA's open questions."""

import asyncio
import json
import re

from askrank.inference.context import Context
from askrank.query.parsing import words
from askrank.questions.writing import about, shared_questions
from askrank.tools.protocols import Write, object_schema
from askrank.values.errors import CallError
from askrank.values.state import ParsedQuery, Question, State, Update

_TOKENS_A_QUESTION = 16
_NUMBER = re.compile(r"\b(\d+|one|two|three|four|five|six|seven|eight|nine|ten|several|many|few|pair|couple|dozen)\b")

# The JSON may be cut off, or leave its inner quotes unescaped, so no parser would take it.
_JSON = re.compile(r'[\[{]\s*"')
_JSON_SEPARATOR = re.compile(r'[\[{]\s*"|(?<!\\)"\s*[,:]\s*"')
_JSON_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4}|\\["\\/nt])+')
# From a letter to the first question mark that is not inside a quotation.
_QUESTION = re.compile(r'[^\W\d_](?:(?<=\w )["“][^"”\n]*["”]|[^?\n])*+\?')
_QUESTION_WORD = r"(?:What|Which|Who|Whose|Where|When|Why|How|Is|Are|Does|Do|Can)\b"
# What stands before a question: a label such as "Questions: 1. ", or a sentence.
_LEAD_IN = re.compile(rf'^(?!{_QUESTION_WORD})[^"“]*?(?::\**\s[\W\d]*|[.!)]\s\W*(?={_QUESTION_WORD}))')


async def write_open_questions(state: State, context: Context) -> Update:
    """Three open questions, and the closed one for the verdict."""
    notes = list(state.notes)
    texts = state.texts_in_view()
    written = await asyncio.gather(*(_write(state.parsed[text], notes, context) for text in texts))
    questions = []
    for text, open_ones in zip(texts, written, strict=True):
        questions += shared_questions(text, state, context)
        questions += [Question(question, closed=False, about=about(text, state)) for question in open_ones]
    return {"questions": questions, "notes": notes}


def valid_questions(reply: str, query: str) -> list[str]:
    """The questions in a line, a list or JSON that keep the paper's rules."""
    own = set(words(query))
    return [
        question
        for question in dict.fromkeys(_questions_in(reply))
        if (_NUMBER.search(query.lower()) or not question.lower().startswith("how many"))
        and (len(own) < 4 or len(own & set(words(question))) < 0.8 * len(own))
    ]


def _questions_in(reply: str) -> list[str]:
    if _JSON.search(reply):
        reply = _JSON_SEPARATOR.sub("\n", reply)
        reply = _JSON_ESCAPES.sub(lambda escapes: json.loads(f'"{escapes[0]}"'), reply)
    return [" ".join(_LEAD_IN.sub("", text).split()) for text in _QUESTION.findall(reply)]


async def _write(query: ParsedQuery, notes: list[str], context: Context) -> list[str]:
    if not context.wants("answers"):
        return []
    count = context.settings.questions or 3
    phrases = ", ".join(query.phrases)
    prompt = context.prompts.fill("questions", count=count, query=query.subject, phrases=phrases)
    texts = {"type": "array", "items": {"type": "string"}, "minItems": count, "maxItems": count}
    schema = object_schema("questions", texts)
    request = Write(
        prompt,
        _TOKENS_A_QUESTION * (count + 1),
        one_line=True,
        schema=schema,
        draft_text=query.subject,
        raw_prompt=True,
    )
    try:
        [reply] = await context.ask("writer", [request])
        written = valid_questions(reply.text, query.subject)
    except CallError as error:
        notes.append(f"The questions come from a template, since the model could not write them: {error}")
        written = []
    spare = [context.prompts.fill("spare_question", phrase=phrase) for phrase in query.phrases]
    return [query.subject, *written][:count] if query.is_question else [*written, *spare][:count]
