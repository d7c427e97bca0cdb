"""Find people's names in a query. No picture can settle who somebody is."""

import asyncio
import re

import numpy as np

from askrank.inference.context import Context
from askrank.query.language import word_count
from askrank.query.parsing import words
from askrank.scoring.answers import closed_answer
from askrank.tools.protocols import Check, Likelihood
from askrank.values.state import ParsedQuery

_JOINING = {"a", "an", "the", "and", "with", "of", "by", "to", "in", "on", "at", "is", "are", "me", "my", "our", "i"}
_AFTER_ARTICLE = re.compile(r"\b(?:[Aa]n?|[Tt]he) (?=([a-z]+)(?: ([a-z]+))?)")
"""No name stands there in lower case: "a fat guy", "an ice floe"."""
_INNER_CAPITAL = re.compile(r"(?<=[\w,] )[A-Z][a-z]+")
_EVERYDAY, _EVERYDAY_WITH_A_CAPITAL = 20_000, 60_000
"""In the dictionary's counts. "jack" has 13,000, "mark" 50,000 and "barely" 84,000."""
_SHORT_QUERY = 8
_SURE_IN_LOWER_CASE = 1.5


async def find_names(query: ParsedQuery, context: Context) -> tuple[str, ...]:
    """A word is a name if the model finds it likelier as a friend's name than as a thing in view.

    Where a model gives no likelihoods, it is asked.
    """
    tried = [] if query.is_question else await asyncio.to_thread(possible_names, query.subject)
    if not tried:
        return ()
    if not (await context.card("writer")).likelihood:
        capitalised = [word for word in tried if word.istitle()]
        checks = [Check(context.prompts.fill("name_check", word=word, query=query.subject)) for word in capitalised]
        answers = zip(capitalised, await context.ask("writer", checks), strict=True)
        return tuple(word for word, reply in answers if closed_answer(reply.value) == "yes")
    question, name, thing = map(context.prompts.fill, ("name_question", "name_lead", "thing_lead"))
    texts = [t for w in tried for t in (f"{name} {w.title()}", f"{thing} {w.lower()}", f"{thing} {w.title()}")]
    replies = await context.ask("writer", [Likelihood(question, text) for text in (name, thing, *texts)])
    values = np.array([reply.value for reply in replies])
    odds = values[2::3] - values[0] - np.logaddexp(values[3::3], values[4::3]) + values[1]
    inner = _INNER_CAPITAL.findall(query.subject)
    return tuple(w for w, o in zip(tried, odds, strict=True) if o > (0 if w in inner else _SURE_IN_LOWER_CASE))


def possible_names(text: str) -> list[str]:
    """The words that are worth asking the model about. It would take "not" for a name, since that is no thing."""
    found = re.findall(r"(?<![\w'-])[^\W\d_]{2,}(?![\w-]|'[tT]\b)", text)
    inner = _INNER_CAPITAL.findall(text)
    # People type short queries without capitals.
    tried = found if len(found) <= _SHORT_QUERY else [*filter(str.istitle, found[:1]), *inner]
    things = {word for pair in _AFTER_ARTICLE.findall(text) for word in pair}
    return [
        word
        for word in dict.fromkeys(tried)
        if word not in things and _count(word) < (_EVERYDAY_WITH_A_CAPITAL if word in inner else _EVERYDAY)
    ]


def _count(word: str) -> int:
    """How often the dictionary saw the word, or the contraction that it is without its apostrophe."""
    contraction = re.sub("nt$", "n't", word.lower())
    return max(word_count(word), word_count(contraction))


def without_names(text: str, names: tuple[str, ...]) -> str:
    """The text with "someone" for each name, or nothing if names are all that it holds."""
    if not names:
        return text
    one = "|".join(map(re.escape, names))
    text = re.sub(rf"\b(?i:(?:(?:my|our) )?(?:{one}))(?: (?:(?i:{one})|[A-Z][a-z]+))*\b", "someone", text)
    return "" if set(words(text)) <= {"someone", "s", *_JOINING} else text
