"""Keep a text plain words for a tokenizer that cannot be told to."""

import re

# Such as <image>, <|im_start|>, </s>, <__media__>, [img-0], [SEP] and [/INST].
_OPENING_BRACKET = re.compile(r"<(?=[^\s<>]+>)|\[(?=/?[A-Za-z][\w-]*\])")


def escape_special_tokens(text: str) -> str:
    """Put a space after the opening bracket of anything shaped like a special token."""
    return _OPENING_BRACKET.sub(r"\g<0> ", text)
