"""Find a query's conditions by English cue words. A wording that is not understood has none, and is asked whole."""

import re
from collections.abc import Sequence

from askrank.query.counts import MENTIONS_A_NUMBER, bare_count, split_count
from askrank.query.grammar import COLOUR, DETERMINER, has_determiner, is_noun_phrase, is_plural, split_noun_phrase
from askrank.query.labels import EVERYDAY_OBJECTS, label_for
from askrank.query.negation import split_negations
from askrank.values.conditions import Condition
from askrank.values.state import ParsedQuery

MOST_CONDITIONS = 8

MOST_WORDS = 20
"""A longer text is a description. What it negates or counts is evidence like the rest, and has no veto."""
_MOST_WORDS_WITH_OR = 9
"""In a longer one, "or" is the writer's doubt about a detail."""
_LEAD_IN = re.compile(
    r"^(?:there(?:'s| is| are)|something with|anything with|both|either|just|only) (?!\d|one\b)", re.I
)
_AND = re.compile(r",? (?:and also|and|&|\+|plus|as well as|together with|along with|alongside) |, ", re.IGNORECASE)
_TOGETHER = re.compile(
    r",? (?:together|too|as well|both|in (?:the same|one) (?:picture|photo|image|shot|frame|scene))$"
)


def conditions_in(text: str) -> tuple[Condition, ...]:
    """The things that must be there, their counts, and the things that must not. Empty for a plain description."""
    if len(text.split()) > MOST_WORDS or re.search(r"[.!?] \w.* .*[.!?] \w", text):
        return ()
    wanted, unwanted = split_negations(re.sub(r"(?<!\b[Nn]o)\. ", "; ", text))
    conditions = [*_wanted(wanted), *(Condition((thing,), wanted=False) for thing in unwanted)]
    return unless_plain(conditions) if len(conditions) <= MOST_CONDITIONS else ()


def conditions_of(query: ParsedQuery) -> tuple[Condition, ...]:
    """The conditions of a parsed query. A question has none."""
    return () if query.is_question else conditions_in(query.subject)


def unless_plain(conditions: Sequence[Condition]) -> tuple[Condition, ...]:
    """The distinct conditions, or none if they come to one wanted thing."""
    is_plain = len(conditions) == 1 and conditions[0] == Condition(conditions[0].any_of[:1])
    return () if is_plain else tuple(dict.fromkeys(conditions))


def _wanted(text: str) -> list[Condition]:
    """The conditions of a text that negates nothing."""
    rest, count = split_count(text)
    if count:
        # A choice between two counts is beyond the cue words.
        is_a_choice = any(map(MENTIONS_A_NUMBER.search, count.any_of[1:]))
        return [Condition((text,))] if is_a_choice else [*_wanted(rest), count]
    text = _TOGETHER.sub("", _LEAD_IN.sub("", text)).strip(" ,;")
    if not text:
        return []

    alternatives = _alternatives(text) if len(text.split()) <= _MOST_WORDS_WITH_OR else ()
    if alternatives:
        return [Condition(alternatives)]
    parts = _AND.split(text)
    if all(_stands_alone(part) for part in parts):
        return [bare_count(part) or Condition((part,)) for part in parts]
    # "A man with a hat" is more than a man and a hat, so the whole is asked too.
    parts = text.split(" with ")
    if len(parts) == 2 and all(has_determiner(part) and is_noun_phrase(part) for part in parts):
        return [Condition((part,)) for part in (text, *parts)]
    return [Condition((text,))]


def _stands_alone(part: str) -> bool:
    """Whether it names a thing of its own. The halves of "black and white" or "rock and roll" do not."""
    if bare_count(part) or (part and label_for(part, EVERYDAY_OBJECTS)):
        return True
    return is_noun_phrase(part) and (has_determiner(part) or (is_plural(part.split()[-1]) and len(part.split()) < 3))


def _alternatives(text: str) -> tuple[str, ...]:
    """The text once for each side of its "or", with the words that the sides share."""
    left, found, right = text.replace(", or ", " or ").replace(" either ", " ").rpartition(" or ")
    last, tail = split_noun_phrase(right)
    if not found or not last:
        return ()
    first, *middle = re.split(r", | or ", left)
    if re.search(rf"\b{COLOUR}$", first) and re.match(rf"{COLOUR}\b", last):
        last, _, noun = last.partition(" ")
        tail = f"{noun} {tail}"
    # The first side starts as the last one does: at a determiner, or else as many words back.
    at_determiner = re.match(rf"(.*\b)(?={DETERMINER} )", first, re.IGNORECASE) if has_determiner(last) else None
    lead = at_determiner[1] if at_determiner else " ".join(first.split()[: -len(last.split())])
    sides = [first[len(lead) :], *middle, last]
    return tuple(" ".join(f"{lead} {side} {tail}".split()) for side in sides)
