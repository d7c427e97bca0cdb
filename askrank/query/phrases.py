"""Split a text into its key phrases."""

import math
import re
from itertools import zip_longest

from askrank.inference.context import Context
from askrank.query.grammar import FUNCTION_WORDS
from askrank.query.parsing import as_phrase, mid_sentence, words
from askrank.tools.protocols import Write

_MOST_PHRASES = 6
_WORDS_A_PART = 25
_REMARK = re.compile(r"(?:i|we|you|it (?:is|was|could|would|might|may)|this is|that is)\b", re.IGNORECASE)
"""How a phrase starts that is about the speaker or the picture, and not about what is in it."""
_PHRASE_TOKENS, _FEWEST_TOKENS = 32, 10


async def key_phrases(text: str, context: Context) -> list[str]:
    """Have the writer list the phrases. Those of a long text come from even parts of it."""
    parts = parts_of(text)
    tokens = max(_PHRASE_TOKENS // len(parts), _FEWEST_TOKENS)
    if len(parts) > 1:
        # Only a part's start is read, and people often come to the point at the very end.
        parts[-1] = re.split(r"(?<=[.!?]) ", parts[-1])[-1]
    requests = []
    for part in parts:
        # A part's share of tokens reaches only so far into it.
        start = " ".join(part.split()[: tokens * 3 // 2])
        # The prompt's examples start in lower case, and the model copies them.
        start = mid_sentence(as_phrase(start))
        prompt = context.prompts.fill("phrases", query=start)
        requests.append(Write(prompt, tokens, one_line=True, draft_text=start, raw_prompt=True))
    replies = await context.ask("writer", requests)

    # A reply that ran out of tokens ends in the middle of a phrase.
    lists = [reply.text.rpartition(",")[0] if reply.tokens_out >= tokens else reply.text for reply in replies]
    in_turn = zip_longest(*(own_phrases(listed, text) for listed in lists))
    return [phrase for turn in in_turn for phrase in turn if phrase][:_MOST_PHRASES]


def own_phrases(reply: str, text: str) -> list[str]:
    """The reply's phrases, less those that name nothing, have a word that the text lacks, or are part of another."""
    listed = re.split(r"[,;\n]", reply.rpartition(":")[2])
    phrases = [" ".join(part.split()).strip(" .\"'*-") for part in listed]
    own = [phrase for phrase in phrases if set(words(phrase)) <= set(words(text))]
    own = [phrase for phrase in own if not set(words(phrase)) <= FUNCTION_WORDS and not _REMARK.match(phrase)]
    by_words = {frozenset(words(phrase)) - {"a", "an", "the"}: phrase for phrase in own}
    return [phrase for key, phrase in by_words.items() if key and not any(key < other for other in by_words)]


def parts_of(text: str) -> list[str]:
    """Cut the text into even parts, at the ends of sentences where those are near."""
    tokens = text.split()
    count = min(math.ceil(len(tokens) / _WORDS_A_PART), _MOST_PHRASES)
    sentence_starts = [0, *(index for index in range(1, len(tokens)) if tokens[index - 1][-1] in ".!?")]
    cuts = []
    for part in range(count):
        even = round(part * len(tokens) / count)
        _, nearest = min((abs(start - even), start) for start in sentence_starts)
        cuts.append(nearest if abs(nearest - even) <= _WORDS_A_PART / 3 else even)
    return [" ".join(tokens[start:end]) for start, end in zip(cuts, [*cuts[1:], len(tokens)], strict=True)]
