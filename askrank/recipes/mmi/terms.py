"""Answer terms: the words that name an entity, an action or a relation."""

import re
from collections.abc import Iterable

from askrank.query.parsing import words

# Words of place, such as "under" and "behind", are relations, and are not among these.
_EMPTY = re.compile(
    r"an?|the|this|that|these|those|some|any|other|another|it|its|s?he|his|him|her|they|their|them|there|s|t"
    r"|is|are|was|were|be|been|being|has|have|had|do|does|can|will|would|and|or|but|as|while|also|very|then"
    r"|of|to|in|on|at|by|for|from|with|about|who|what|which|where|how|yes|no|not"
    r"|video|clip|image|picture|photo|text|scene|shows?|shown|showing|showcases|features|depicts|seen|appears"
)
_ECHO = re.compile(r"\b(tak(es|ing) place|the (main )?subject|the answer|likely|possibly)\b", re.IGNORECASE)
"""Answers repeat their questions and hedge, on both sides alike."""


def terms_of(texts: Iterable[str]) -> list[str]:
    """In order, each in the form in which it first comes."""
    by_stem: dict[str, str] = {}
    for word in _telling(texts):
        by_stem.setdefault(_stem(word), word)
    return list(by_stem.values())


def shared_terms(ours: list[str], theirs: list[str]) -> list[str]:
    """The terms that both sides hold, in every form in which either holds them."""
    both = set(map(_stem, _telling(ours))) & set(map(_stem, _telling(theirs)))
    return [word for word in dict.fromkeys(_telling([*ours, *theirs])) if _stem(word) in both]


def _telling(texts: Iterable[str]) -> list[str]:
    return [word for text in texts for word in words(_ECHO.sub("", text)) if not _EMPTY.fullmatch(word)]


def _stem(word: str) -> str:
    """Enough for "runs" to meet "running", and "dance" to meet "dancing"."""
    return re.sub(r"(?<=..)([^\W\d])\1$", r"\1", re.sub(r"(?<=...)(ing|ed|es|e|(?<!s)s)$", "", word))
