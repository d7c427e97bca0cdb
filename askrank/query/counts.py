"""Take the counts out of a query, by English cue words."""

import re

from askrank.query.grammar import is_noun_phrase, is_plural, split_noun_phrase
from askrank.values.conditions import NUMBER_WORDS, Condition

_N = rf"(?:[1-9]\d?|{'|'.join(NUMBER_WORDS[1:])})"
_BOUNDS = {  # by wording, the least and the most for its numbers
    rf"(?:between )?{_N}(?: and | to | or |-){_N}": lambda low, high: (min(low, high), max(low, high)),
    rf"(?:at least|(?:no|not) (?:fewer|less) than|a minimum of) {_N}|{_N}(?: or more|\+)": lambda n: (n, None),
    rf"(?:at most|(?:no|not) more than|up to|a maximum of) {_N}|{_N} or (?:fewer|less)": lambda n: (None, n),
    rf"more than {_N}": lambda n: (n + 1, None),
    rf"(?:fewer|less) than {_N}": lambda n: (None, n - 1),
    rf"(?:exactly|precisely|just|only|a total of) {_N}": lambda n: (n, n),
    r"(?:(?:just|only) )?a single": lambda: (1, 1),
}
_BARE = re.compile(rf"(?:a (?:group|set|row) of )?({_N}) (.+?)(?: together| only| exactly| in total)?", re.IGNORECASE)
_UNITS = re.compile(
    r"(?:years?|months?|days?|hours?|minutes?|seconds?|feet|foot|meters?|metres?|inch|inches|times|of)\b"
)


def split_count(text: str) -> tuple[str, Condition | None]:
    """The first count that the text spells out, such as "at least two dogs", and what else it wants."""
    for wording, bounds in _BOUNDS.items():
        found = re.search(rf"(?:^|(?<= ))(?:{wording}) ", text, re.IGNORECASE)
        if not found:
            continue
        before, after = text[: found.start()], text[found.end() :]
        thing, rest = split_noun_phrase(after)
        if not thing or _UNITS.match(thing):
            continue
        at_least, at_most = bounds(*map(_number, re.findall(rf"\b{_N}\b", found[0], re.IGNORECASE)))  # type: ignore[operator]
        if at_least is None and before:
            # "A street with at most two cars" may have none.
            return f"{re.sub(r' (?:with|and|but) $', '', before)} {rest}".strip(), Condition((thing,), at_most=at_most)
        count = Condition(
            (thing,), at_least=min(at_least or 1, at_most or 1) if at_least is None else at_least, at_most=at_most
        )
        return (before + after if before or rest else ""), count
    return text, None


def bare_count(text: str) -> Condition | None:
    """The count, if the text is no more than a number and a thing, such as "three tennis balls"."""
    found = _BARE.fullmatch(text)
    if not found or not is_noun_phrase(found[2]) or _UNITS.match(found[2]):
        return None
    number, thing = _number(found[1]), found[2]
    head = thing.partition(" of ")[0].split()[-1]
    is_counted = is_plural(head) if number > 1 else len(thing.split()) == 1 and not thing.istitle()
    return Condition((thing,), at_least=number, at_most=number) if is_counted else None


def _number(word: str) -> int:
    return int(word) if word.isdecimal() else NUMBER_WORDS.index(word.lower())
