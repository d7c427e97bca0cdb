"""Take what is unwanted out of a query, by English cue words."""

import re

from askrank.query.grammar import COLOUR, PREPOSITION, has_determiner, is_participle, split_noun_phrase, with_determiner

_SUBJECT = r"(?:(?:that|which|who|it|they) )?"
_NOT = r"(?: not|n'?t)"
_HAVE = r"(?:have|contain|show|include|feature)"
# What follows these is a thing.
_BEFORE_A_THING = (
    rf"(?:(?:where|in which) )?there(?:'s| is| are| should be| must be) (?:no|not(?: any)?|neither)"
    rf"|(?:(?:where|in which) )?there (?:is|are|should|must){_NOT}(?: be)?"
    rf"|{_SUBJECT}(?:does|do|should|must){_NOT} {_HAVE}"
    rf"|{_SUBJECT}(?:has|have|contains?|shows?) (?:no|neither)|{_SUBJECT}lacks?"
    r"|i (?:do not|don'?t) want(?: to see)?|not (?:containing|showing|including|featuring|with)"
    r"|(?:(?:with|containing|showing) )?(?:absolutely )?(?:no|neither|not a single|not even)"
    r"(?: (?:sign|trace)s? of)?"
    r"|(?:with|and|but) (?:zero|0)|without|w/o|sans|minus"
    r"|excluding|exclude|except(?: for)?|lacking|(?:free|devoid|empty|clear) of|free from"
    r"|leave out|leaving out|rather than|instead of|other than|(?:anything|everything) but"
)
_NOBODY = r"(?:(?:with|where there(?:'s| is)|there(?:'s| is)) )?(?:nobody|no[ -]one)|without (?:anyone|anybody)"
# What follows these may be a thing ("not a cat"), or something said of the wanted one ("not on a sofa").
_BEFORE_A_PREDICATE = rf"(?P<copula>{_SUBJECT}(?:is|are){_NOT}|that's not)|(?P<verb>{_SUBJECT}(?:does|do){_NOT})|not"
_CUE = re.compile(
    rf"(?:^|[,;:]? (?:- )?\(?)(?:(?:and|but|yet|just|please) )*"
    rf"(?:(?:(?P<nobody>{_NOBODY})|(?P<thing>{_BEFORE_A_THING})|{_BEFORE_A_PREDICATE})(?: |$|(?=[,;)]))"
    r"|(?P<dash>-)(?=[a-z]))",
    re.IGNORECASE,
)
_NOT_NEGATIONS = (
    # Words in quotes, in a title, or on a sign
    r""""[^"]*"|“[^”]*”|(?<!\w)'[^']*'(?!\w)""",
    r"(?-i:(?<=\w )(?:No|Not|Without)\b|^(?:No|Not) [A-Z][a-z])",
    r"\b(?:says?|saying|(?:that|which|sign) read(?:s|ing)) .*",
    r"\b(?:an?|the) (?:no|not|zero|minus|sans|lack)\b",
    r"\bno[ -](?:parking|smoking|entry|exit|trespassing|swimming|fishing|u-turn|vacancy)\b",
    r"^no (?:\w+ ){1,3}signs?\b|\bdo not (?:enter|disturb|cross|touch|walk)",
    # Figures of speech, and bounds on a count
    r"\bnot (?:to|far|only|just|very|too|so|quite|yet|much|many|long|sure|\w+ than)\b",
    r"\bno (?:longer|doubt|matter|\d|\w+ than)|\bforget[ -]me[ -]not|\bminus signs?\b",
    r"\bwith (?:and|or) without\b|\b(?:empty|nothing|bare) (?:except|other than|but)\b",
    # How somebody looks, which captions often say and an encoder knows as a whole
    r"\b(?:no|without(?: an?| any| his| her)?|not wearing(?: an?| any)?) "
    r"(?:shirts?|top|clothes|clothing|pants|shoes|socks|hair|teeth|hands|arms|legs|sleeves|leaves|make-?up)\b",
)
_NO_NEGATION = re.compile("|".join(_NOT_NEGATIONS), re.IGNORECASE)
_FILLER = re.compile(
    r"(?:^| )(?:(?:anywhere )?(?:in|on) (?:it|them|sight|view"
    r"|(?:the )?(?:picture|photo|image|frame|shot|scene|background))"
    r"|(?:that )?(?:is |are )?(?:visible|present|around|nearby|there|showing|to be seen)|anywhere|at all|whatsoever"
    r"|else|please|allowed)(?=$|[ ,])(?! (?:an?|the) )",
    re.IGNORECASE,
)
_END_OF_CLAUSE = re.compile(
    # A comma ends it unless a list goes on, and "and" if an amount of something wanted follows.
    r"[;)]|,? (?:but|just|only|and with) |, (?![\w ,]*\b(?:n?or|and)\b|\w+(?:,|$))"
    r"| and (?=(?:many|lots|several|some|exactly|at least|one|two|three|four|five|six|\d+) )"
)


def split_negations(text: str) -> tuple[str, list[str]]:
    """The text without its negations, and each thing that they say must not be there."""
    text = text.lower() if text.istitle() else text
    masked = _NO_NEGATION.sub(lambda found: "_" * len(found[0]), text)
    cues = list(_CUE.finditer(masked))
    if not cues:
        return text, []

    wanted = text[: cues[0].start()]
    unwanted: list[str] = []
    for cue, end in zip(cues, [*(cue.start() for cue in cues[1:]), len(text)], strict=True):
        clause, *after = _END_OF_CLAUSE.split(text[cue.end() : end], maxsplit=1)
        clause = _FILLER.sub("", clause).strip(" ,")
        things, rest = _negated(cue, clause, wanted)
        unwanted += things
        wanted = " and ".join(filter(None, [f"{wanted} {rest}".strip(), *(part.strip(" ,") for part in after)]))
    # What is left of "no cars on the street".
    wanted = re.sub(rf"^(?:{PREPOSITION}|just|only) ", "", wanted) if cues[0].start() == 0 else wanted
    return (wanted, unwanted) if unwanted else (text, [])


def _negated(cue: re.Match[str], clause: str, wanted: str) -> tuple[list[str], str]:
    """What one cue rules out, and the words after that, which belong to what is wanted."""
    if cue["nobody"]:
        return ["a person"], "" if wanted else clause
    if cue["verb"] and wanted and clause:
        return [f"{wanted} that does {clause}"], ""
    first_word = clause.partition(" ")[0]
    is_predicate = is_participle(first_word) or re.fullmatch(PREPOSITION, first_word)
    is_quality = (cue["copula"] or re.fullmatch(COLOUR, clause)) and not has_determiner(clause)
    if wanted and clause and not (cue["thing"] or cue["dash"]) and (is_predicate or is_quality):
        link = " " if is_predicate else " that is "
        return [wanted + link + part for part in re.split(r",? n?or ", clause)], ""

    things = []
    rest = ""
    for listed in re.split(r",? (?:n?or|and) |, ", clause):
        thing, rest = split_noun_phrase(listed)
        things.append(re.sub(r"^any ", "", thing))
    # After a plural or a mass, as in "no children playing", the rest is more likely said of that.
    is_its_own = not has_determiner(things[-1]) and with_determiner(things[-1]) == things[-1]
    if wanted and rest and things[-1] and is_its_own:
        things[-1], rest = f"{things[-1]} {rest}", ""
    return list(filter(None, things)), rest
