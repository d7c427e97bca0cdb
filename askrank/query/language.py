"""Whether a query is in a language that the models read."""

import asyncio
import re
from functools import cache

from spellchecker import SpellChecker

from askrank.inference.context import Context
from askrank.query.parsing import words
from askrank.tools.protocols import Write, object_schema

_COMMON = 1000
"""Times that a word was counted for the dictionary."""


async def is_supported(text: str, context: Context) -> bool:
    """Whether the text is in one of the `languages`. The writer is asked only where the dictionary cannot tell."""
    languages = {language.casefold() for language in context.settings.languages}
    # A small model often takes English for Spanish.
    if "english" in languages and await asyncio.to_thread(_is_plainly_english, text):
        return True
    if languages == {"english"} and not re.search("[A-Za-z0-9]", text):
        return False
    start = " ".join(text.split()[:8])[:80]
    # The schema keeps a chat model to the one word.
    schema = object_schema("language", {"type": "string"})
    prompt = context.prompts.fill("language", query=start)
    request = Write(prompt, max_tokens=15, one_line=True, schema=schema, draft_text=start, raw_prompt=True)
    [reply] = await context.ask("writer", [request])
    named = set(words(reply.text)) - {"language"}
    return bool(named) and named <= languages


def word_count(word: str) -> int:
    """How often the word was counted for the English dictionary. The first call reads that, and blocks."""
    return _dictionary()[word.lower()]


def _is_plainly_english(text: str) -> bool:
    """One or two words must be common, since "playa" is in the dictionary too. A longer text may have a slip in it."""
    found = re.findall(r"[^\W\d_]+", text.lower())
    least = 1 if len(found) > 2 else _COMMON
    return bool(found) and sum(word_count(word) < least for word in found) <= len(found) // 8


@cache
def _dictionary() -> SpellChecker:
    return SpellChecker()
