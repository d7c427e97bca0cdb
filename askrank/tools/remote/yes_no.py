"""Read a closed question's answer from what a server returns."""

import math
import re
from collections.abc import Sequence
from typing import TypeAlias

TopLogprobs: TypeAlias = Sequence[tuple[str, float]]
"""The likeliest tokens at one position in a reply, each with its log-probability."""

SPOKEN = 2.0
"""The log-odds of a "yes" from a server that gives no probabilities."""

# A model that is about to say something else still lists "yes" somewhere, and that is noise.
_LEAST_SHARE = 0.01
_TINY = 1e-30


def yes_no_log_odds(text: str, logprobs: Sequence[TopLogprobs]) -> float | None:
    """Give the log-odds of yes against no at the reply's first word. None if the model answers neither."""
    if not logprobs:
        return {"yes": SPOKEN, "no": -SPOKEN}.get(_first_word(text))
    listed = next((top for top in logprobs if _is_word(top)), logprobs[0])
    yes = sum(math.exp(logprob) for token, logprob in listed if _first_word(token) == "yes")
    no = sum(math.exp(logprob) for token, logprob in listed if _first_word(token) == "no")
    if yes + no < _LEAST_SHARE:
        return None
    if len(listed) == 1:
        return SPOKEN if yes else -SPOKEN
    # A side that is not listed is no likelier than the last token that is.
    unlisted = math.exp(min(logprob for _, logprob in listed))
    return math.log(max(yes or unlisted, _TINY) / max(no or unlisted, _TINY))


def _is_word(top: TopLogprobs) -> bool:
    """Whether the likeliest token is a word, and no line break or markup."""
    token, _ = max(top, key=lambda pair: pair[1])
    return bool(_first_word(token))


def _first_word(text: str) -> str:
    # Some servers leave a tokenizer's own mark for a leading space on the token.
    word = re.search(r"[^\W_Ġ]+", text)
    return word[0].lower() if word else ""
