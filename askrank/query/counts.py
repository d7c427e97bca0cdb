"""Take the counts out of a query, by English cue words."""

import re
from collections.abc import Callable

from askrank.query.grammar import DETERMINER, PREPOSITION, is_noun_phrase, is_plural, split_noun_phrase
from askrank.values.conditions import NUMBER_WORDS, Condition

_N = rf"(?a:[1-9]\d?|{'|'.join(NUMBER_WORDS[1:])})"
_BOUNDS: dict[
    str, Callable[..., tuple[int | None, int | None]]
] = {  # by wording, the least and the most for its numbers
    rf"(?:between )?{_N}(?: and | to | or |-){_N}": lambda low, high: (min(low, high), max(low, high)),
    rf"(?:at least|(?:no|not) (?:fewer|less) than|a minimum of) {_N}|{_N}(?: or more|\+)": lambda n: (n, None),
    rf"(?:at most|(?:no|not) more than|up to|a maximum of) {_N}|{_N} or (?:fewer|less)": lambda n: (None, n),
    rf"more than {_N}": lambda n: (n + 1, None),
    rf"(?:fewer|less) than {_N}": lambda n: (None, n - 1),
    rf"(?:exactly|precisely|just|only|a total of) {_N}": lambda n: (n, n),
    r"(?:(?:just|only) )?a single": lambda: (1, 1),
}
_BARE = re.compile(rf"(?:a (?:group|set|row) of )?({_N}) (.+?)(?: together| only| exactly| in total)?", re.IGNORECASE)
_BEFORE_A_PLACE = re.compile(rf"(\w+ \w+) ({PREPOSITION} (?:{DETERMINER} )?\w+)", re.IGNORECASE)
_UNITS = re.compile(
    r"(?:years?|months?|days?|hours?|minutes?|seconds?|feet|foot|meters?|metres?|inch|inches|times|of)\b"
)

MENTIONS_A_NUMBER = re.compile(rf"\b{_N}\b", re.IGNORECASE)


def split_count(text: str) -> tuple[str, Condition | None]:
    """The first count that the text spells out, such as "at least two dogs", and what else it wants."""
    for wording, bounds in _BOUNDS.items():
        found = re.search(rf"(?:^|(?<= ))(?<!\ba )(?<!\ban )(?!(?<=ing )up to)(?:{wording}) ", text, re.IGNORECASE)
        if not found:
            continue
        before, after = text[: found.start()], text[found.end() :]
        things, rest = _listed(after)
        if not things or _UNITS.match(after) or (found[0].lower() == "a single " and (rest or " " in after)):
            continue
        at_least, at_most = bounds(*map(_number, re.findall(rf"\b{_N}\b", found[0], re.IGNORECASE)))
        if at_least is None and (before or at_most == 0):
            # "A street with at most two cars" may have none.
            wanted = re.sub(r" (?:with|and|but) $", "", before)
            return f"{wanted} {rest}".strip(), Condition(things, at_most=at_most)
        return (before + after if before or rest else ""), Condition(things, at_least=at_least or 1, at_most=at_most)

    found = _BEFORE_A_PLACE.fullmatch(text)
    count = found and bare_count(found[1])
    return (f"{count.any_of[0]} {found[2]}", count) if found and count else (text, None)


def _listed(text: str) -> tuple[tuple[str, ...], str]:
    """The things that the text starts with, as in "cats or dogs", and what follows them."""
    thing, rest = split_noun_phrase(text)
    if not rest.startswith("or "):
        return (thing,) if thing else (), rest
    others, rest = _listed(rest.removeprefix("or "))
    return (thing, *others) if thing else (), rest


def bare_count(text: str) -> Condition | None:
    """The count, if the text is no more than a number and a thing, such as "three tennis balls"."""
    found = _BARE.fullmatch(text)
    if not found or not is_noun_phrase(found[2]) or _UNITS.match(found[2]):
        return None
    number, thing = _number(found[1]), found[2]
    *modifiers, head = thing.partition(" of ")[0].split()
    # In "two people play outdoors", the plural comes first.
    is_counted = (
        is_plural(head) and not any(map(is_plural, modifiers))
        if number > 1
        else len(thing.split()) == 1 and not thing.istitle()
    )
    return Condition((thing,), at_least=number, at_most=number) if is_counted else None


def _number(word: str) -> int:
    return int(word) if word.isdecimal() else NUMBER_WORDS.index(word.lower())
