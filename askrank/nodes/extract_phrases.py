"""Read the query: its key phrases, the names in it, and whether the models know its language."""

import asyncio
import math
import re
from dataclasses import replace
from itertools import zip_longest

from askrank.inference.context import Context
from askrank.query.language import is_readable
from askrank.query.names import find_names, without_names
from askrank.query.parsing import as_phrase, mid_sentence, read, words
from askrank.tools.protocols import Write
from askrank.values.errors import CallError
from askrank.values.state import ParsedQuery, State, Update

_MOST_PHRASES = 6
_WORDS_A_PART = 25
_PHRASE_TOKENS, _FEWEST_TOKENS = 32, 10


async def extract_phrases(state: State, context: Context) -> Update:
    """There is one text to read, or one for each candidate when texts are ranked."""
    texts = list(dict.fromkeys(state.text_of(item) for item in state.items[: state.plan.looks]))
    notes = list(state.notes)
    readings = await asyncio.gather(*(_read(text, state.plan.detailed > 0, notes, context) for text in texts))
    return {"readings": dict(zip(texts, readings, strict=True)), "notes": list(dict.fromkeys(notes))}


def own_phrases(reply: str, text: str) -> list[str]:
    """The reply's phrases, less any with a word that the text lacks, and any that another one holds."""
    phrases = [" ".join(part.split()).strip(" .\"'*-") for part in re.split(r"[,;\n]", reply.rpartition(":")[2])]
    own = {frozenset(words(phrase)): phrase for phrase in phrases if set(words(phrase)) <= set(words(text))}
    bare = {key - {"a", "an", "the"}: phrase for key, phrase in own.items()}
    return [phrase for key, phrase in bare.items() if key and not any(key < other for other in bare)]


def parts_of(text: str) -> list[str]:
    """The whole text in even parts, no more of them than there may be phrases."""
    tokens = text.split()
    count = min(math.ceil(len(tokens) / _WORDS_A_PART), _MOST_PHRASES)
    starts = [0, *(place for place in range(1, len(tokens)) if tokens[place - 1][-1] in ".!?")]
    cuts = [round(part * len(tokens) / count) for part in range(count)]
    near = [min(starts, key=lambda start: abs(start - cut)) for cut in cuts]
    cuts = [start if abs(start - cut) <= _WORDS_A_PART / 3 else cut for start, cut in zip(near, cuts, strict=True)]
    return [" ".join(tokens[start:end]) for start, end in zip(cuts, [*cuts[1:], len(tokens)], strict=True)]


async def _read(text: str, split: bool, notes: list[str], context: Context) -> ParsedQuery:
    reading = read(text)
    try:
        phrases, names, readable = await asyncio.gather(
            _phrases(reading, split, context), find_names(reading, context), is_readable(reading.subject, context)
        )
    except CallError as error:
        notes.append(f"The query is asked as a whole, since it could not be split into key phrases: {error}")
        return replace(reading, phrases=(reading.subject,), readable=False)
    if not readable:
        # Any foreign word looks like a name.
        names = () if without_names(reading.subject, names) else names
        known = " or ".join(context.settings.languages)
        notes.append(f"The query may not be in {known}, which the models read, so no result is ruled out.")
    settled = [rest for phrase in phrases or [reading.subject] if (rest := without_names(phrase, names))]
    return replace(reading, phrases=tuple(dict.fromkeys(settled)), names=names, readable=readable)


async def _phrases(reading: ParsedQuery, split: bool, context: Context) -> list[str]:
    if not split or reading.is_question or len(reading.subject.split()) < 3 or not context.wants("phrases"):
        return []
    parts = parts_of(reading.subject)
    tokens = max(_PHRASE_TOKENS // len(parts), _FEWEST_TOKENS)
    # A part's share of tokens reaches only so far into it. The examples start in lower case, and the model copies them.
    parts = [mid_sentence(as_phrase(" ".join(part.split()[: tokens * 3 // 2]))) for part in parts]
    requests = [
        Write(context.prompts.fill("phrases", query=part), tokens, one_line=True, draft_text=part, raw_prompt=True)
        for part in parts
    ]
    replies = await context.ask("writer", requests)
    # A reply that ran out of tokens ends in the middle of a phrase.
    texts = [reply.text.rpartition(",")[0] if reply.tokens_out >= tokens else reply.text for reply in replies]
    in_turn = zip_longest(*(own_phrases(text, reading.subject) for text in texts))
    return [phrase for turn in in_turn for phrase in turn if phrase][:_MOST_PHRASES]
