"""Have the writer read the query: its key phrases, the names in it, and whether the models know its language."""

import asyncio
from dataclasses import replace

from askrank.inference.context import Context
from askrank.query.language import is_supported
from askrank.query.names import find_names, without_names
from askrank.query.phrases import key_phrases
from askrank.values.errors import CallError
from askrank.values.state import ParsedQuery, State, Update


async def extract_phrases(state: State, context: Context) -> Update:
    """Add these to the parsed query. When texts are ranked, each one that will be looked at is read."""
    counts = state.plan.counts
    parsed = {state.text_for(one): state.parsed_for(one) for one in state.candidates[: counts.looks]}
    split = counts.detailed > 0 and context.wants("phrases")
    notes = list(state.notes)
    completed = await asyncio.gather(*(_completed(query, split, notes, context) for query in parsed.values()))
    return {"parsed": dict(zip(parsed, completed, strict=True)), "notes": list(dict.fromkeys(notes))}


async def _completed(query: ParsedQuery, split: bool, notes: list[str], context: Context) -> ParsedQuery:
    try:
        phrases, names, supported = await asyncio.gather(
            _phrases(query, split, context),
            find_names(query, context),
            is_supported(query.subject, context),
        )
    except CallError as error:
        notes.append(f"The query is asked as a whole, since it could not be split into key phrases: {error}")
        return replace(query, phrases=(query.subject,), language_supported=False)
    if not supported:
        # Any foreign word looks like a name.
        names = () if without_names(query.subject, names) else names
        known = " or ".join(context.settings.languages)
        notes.append(f"The query may not be in {known}, which the models read, so no result is ruled out.")
    nameless = [without_names(phrase, names) for phrase in phrases or [query.subject]]
    distinct = tuple(dict.fromkeys(filter(None, nameless)))
    return replace(query, phrases=distinct, names=names, language_supported=supported)


async def _phrases(query: ParsedQuery, split: bool, context: Context) -> list[str]:
    has_parts = not query.is_question and len(query.subject.split()) >= 3
    return await key_phrases(query.subject, context) if split and has_parts else []
