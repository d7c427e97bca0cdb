"""The little English grammar that finding a query's conditions needs."""

import re

DETERMINER = r"(?:an?|the|some|any|my|our|his|her|their)"
PREPOSITION = (
    r"(?:on|in|at|by|near|next|beside|behind|under|underneath|above|over|below|inside|outside|into|onto|from|to|with"
    r"|without|through|across|along|around|between|against|during|towards?|down|up|off|for|among)"
)
COLOUR = r"(?:black|white|gr[ae]y|red|green|blue|yellow|orange|purple|pink|brown|tan|gold|silver|beige|dark|light)"

FUNCTION_WORDS = {
    *re.findall(r"\w+", PREPOSITION.replace("?:", "").replace("s?", "")),
    *(
        "a",
        "an",
        "the",
        "some",
        "any",
        "this",
        "that",
        "these",
        "those",
        "other",
        "another",
        "each",
        "both",
        "of",
        "out",
    ),
    *(
        "it",
        "its",
        "he",
        "she",
        "they",
        "him",
        "his",
        "her",
        "them",
        "their",
        "i",
        "we",
        "you",
        "my",
        "our",
        "who",
        "which",
    ),
    *("is", "are", "was", "were", "be", "been", "being", "has", "have", "had", "do", "does", "did", "can", "will", "s"),
    *(
        "and",
        "or",
        "but",
        "as",
        "while",
        "when",
        "where",
        "there",
        "here",
        "very",
        "also",
        "no",
        "not",
        "about",
        "towards",
    ),
}
"""Words that name nothing to be seen."""

_LINK = re.compile(rf"{PREPOSITION}|is|are|was|were|has|have|that|which|who|where|while|when|and|or|nor|but|no|not")
_NOUNS_IN_ING = {
    *("building", "ceiling", "clothing", "painting", "drawing", "wedding", "ring", "king", "wing", "swing", "string"),
    *("icing", "topping", "dressing", "frosting", "filling", "railing", "awning", "lightning", "duckling", "earring"),
    *("morning", "evening", "spring", "thing", "writing", "lettering", "packaging", "lighting", "pudding", "dumpling"),
}
_UNCOUNTABLE = {
    *(
        "snow",
        "water",
        "grass",
        "sand",
        "rain",
        "ice",
        "smoke",
        "fire",
        "fog",
        "food",
        "fruit",
        "meat",
        "cheese",
        "milk",
    ),
    *(
        "coffee",
        "tea",
        "rice",
        "bread",
        "broccoli",
        "furniture",
        "traffic",
        "luggage",
        "text",
        "writing",
        "someone",
        "graffiti",
    ),
}
_IRREGULAR_PLURALS = {
    "people": "person",
    "men": "man",
    "women": "woman",
    "children": "child",
    "mice": "mouse",
    "geese": "goose",
    "knives": "knife",
    "wolves": "wolf",
    "leaves": "leaf",
    "buses": "bus",
    "ties": "tie",
    "skis": "ski",
    "sheep": "sheep",
    "fish": "fish",
    "deer": "deer",
    "cattle": "cow",
}


def split_noun_phrase(text: str) -> tuple[str, str]:
    """The noun phrase that the text starts with, and what follows it."""
    words = text.split()
    is_singular = bool(words) and words[0].lower() in ("a", "an")
    first = 1 if words and re.fullmatch(DETERMINER, words[0], re.IGNORECASE) else 0
    end = first
    while end < len(words) and not _LINK.fullmatch(words[end].lower()):
        # After "a dog", a word that looks like a plural is a verb, unless a noun follows it: "a sports ball".
        is_verb = is_participle(words[end]) or (is_singular and is_plural(words[end]) and "of" not in words[:end])
        if end > first and is_verb:
            break
        end += 1
    return " ".join(words[:end]), " ".join(words[end:])


def is_noun_phrase(text: str) -> bool:
    """Whether the text is a few words that name one thing, and no more."""
    phrase, rest = split_noun_phrase(text)
    return bool(phrase) and not rest and len(phrase.split()) <= 4 and not re.search("[,.;:]", phrase)


def has_determiner(text: str) -> bool:
    return bool(re.match(rf"{DETERMINER} ", text, re.IGNORECASE))


def with_determiner(thing: str) -> str:
    """The thing as a question names it: "knife" as "a knife", and "cars" and "snow" as they are."""
    phrase, _ = split_noun_phrase(thing)
    head = phrase.partition(" of ")[0].rpartition(" ")[2].lower()
    if not head or has_determiner(thing) or is_plural(head) or head in _UNCOUNTABLE:
        return thing
    return f"{'an' if re.match('[aeiou]', thing, re.IGNORECASE) else 'a'} {thing}"


def is_participle(word: str) -> bool:
    return word.lower().endswith("ing") and word.lower() not in _NOUNS_IN_ING


def is_plural(word: str) -> bool:
    return singular(word) != word.lower() or word.lower() in _IRREGULAR_PLURALS


def singular(word: str) -> str:
    """The word in lower case, without the ending of a plural."""
    word = word.lower()
    if word in _IRREGULAR_PLURALS:
        return _IRREGULAR_PLURALS[word]
    if re.search(r"(?:ss|us|is|'s)$", word):
        return word
    return re.sub(r"(?<=..)ies$", "y", word) if word.endswith("ies") else re.sub(r"(?:(?<=ch|sh|ss|.x)e)?s$", "", word)
