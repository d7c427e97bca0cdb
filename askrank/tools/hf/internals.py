"""The private names of transformers that askrank needs. tests/tools/test_internals.py pins them."""

from typing import Any


def set_attention(part: Any, name: str) -> None:
    """Make one part of a network, such as its decoder, use an attention function that is registered."""
    part.config._attn_implementation = name
