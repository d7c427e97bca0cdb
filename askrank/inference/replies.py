"""Check what a back end returned, before it is used or cached."""

import re
from collections.abc import Sequence
from typing import Any

from askrank.tools.protocols import Likelihood, Reply, Request, Write
from askrank.values.errors import CallError

_LARGEST = 1e12
"""Far beyond any log-odds or score, and small enough that sums and squares stay finite."""

# Gateways send these with status 200, in the place of the model's words.
_SERVICE_NOTICE = re.compile(
    r"\W*(?:(?:error|sorry|\d{3})\W+)*(?:the )?"
    r"(?P<notice>(?:service|server|model|system|upstream)(?: is)?(?: \w+ly| too)? (?:busy|unavailable|overloaded)"
    r"|too many requests|(?:rate limit|quota) (?:exceeded|reached)|internal server error|bad gateway|gateway time-?out)"
    r"(?:\W*|\W+(?:please|try|retry)\b.{0,80})",
    re.IGNORECASE | re.DOTALL,
)


def checked_replies(model: str, requests: Sequence[Request], replies: Any) -> list[Reply]:
    """One sound reply to each request, with plain Python numbers in it, or else CallError."""
    try:
        pairs = zip(requests, _counted(replies, len(requests)), strict=True)
        return [checked_reply(request, reply) for request, reply in pairs]
    except (TypeError, ValueError) as error:
        raise CallError(f"{model} gave no usable reply: {error}.") from None


def checked_scores(model: str, count: int, scores: Any) -> list[float]:
    """`count` finite scores, or else CallError."""
    try:
        return [_number(score) for score in _counted(scores, count)]
    except (TypeError, ValueError) as error:
        raise CallError(f"{model} gave no usable scores: {error}.") from None


def _counted(given: Any, count: int) -> list[Any]:
    listed = list(given)
    if len(listed) != count:
        raise ValueError(f"it returned {len(listed)} for {count} asked")
    return listed


def checked_reply(request: Request, reply: Any) -> Reply:
    """The reply with plain Python numbers in it. Raises TypeError or ValueError if it is unsound."""
    if not isinstance(reply, Reply) or not isinstance(reply.text, str):
        raise TypeError(f"{reply!r:.60} is not a Reply with a text")
    if isinstance(request, Likelihood) and reply.value is None:
        raise ValueError("it gave no likelihood")
    if isinstance(request, Write) and not request.one_line and not has_words(reply.text):
        raise ValueError(f"it wrote no words, only {reply.text!r:.40}")
    notice = _SERVICE_NOTICE.fullmatch(reply.text)
    if notice and notice["notice"].casefold() not in request.prompt.casefold():
        raise ValueError(f"its server says {reply.text!r}")
    value = None if reply.value is None else _number(reply.value)
    return Reply(reply.text, value, int(reply.tokens_in or 0), int(reply.tokens_out or 0), int(reply.retries or 0))


def _number(value: Any) -> float:
    number = float(value)
    if not abs(number) < _LARGEST:  # NaN fails this too
        raise ValueError(f"it gave the value {number}. If it is a local model, set precision to bfloat16 or float32")
    return number


def has_words(text: str) -> bool:
    """Whether it has a letter or a digit. A model whose numbers have overflowed repeats one mark."""
    return any(character.isalnum() for character in text)
