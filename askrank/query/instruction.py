"""Read an instruction, such as "Prefer clean product shots with no watermark"."""

import re

from askrank.query.conditions import conditions_in
from askrank.values.conditions import Condition

_MEDIA = r"(?:(?:photo|picture|image|video|clip|result|shot|one|thing)s?|those|anything)"
_MEDIA_WITH = rf"{_MEDIA} (?:of|with|showing|that (?:shows?|have|has)) "
_PREFER = re.compile(
    rf"(?:please |i )*(?:prefer|favou?r|prioriti[sz]e|want|(?:show )?only|rank|put) (?:{_MEDIA_WITH}(?!no ))?"
    r"(.+?)(?: first| higher| at the top)?",
    re.IGNORECASE,
)
_AVOID = re.compile(
    rf"(?:please )?(?:avoid|penali[sz]e|skip|ignore|(?:do not|don't|never) show) (?:{_MEDIA_WITH})?(.+)", re.I
)

_LIST = re.compile(r"(?<!black),? (?:and|or) |, ")


def preferences_in(instruction: str) -> list[Condition | str]:
    """What an instruction likes and dislikes. A sentence that is not understood stays a text, to be asked whole."""
    preferences: list[Condition | str] = []
    for sentence in filter(None, re.split(r"[.;!]+(?: |$)", " ".join(instruction.split()))):
        liked, disliked = _PREFER.fullmatch(sentence), _AVOID.fullmatch(sentence)
        if disliked:
            things = (thing.strip(" ,") for thing in _LIST.split(disliked[1]))
            preferences += [Condition((thing,), wanted=False) for thing in things if thing]
        elif liked:
            wish = re.sub(rf"^{_MEDIA_WITH}", "", liked[1])
            wish = re.sub(r"(?<=s) over \w+s$| (?:rather than|instead of) .*", "", wish) or wish
            preferences += conditions_in(wish) or [Condition((wish,))]
        else:
            preferences += conditions_in(sentence) or [sentence]
    return preferences
