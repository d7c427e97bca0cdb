"""Embed a text that is longer than an encoder reads, without cutting any of it."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from askrank.tools.protocols import Vectors
from askrank.values.errors import ModelError


def embed_whole(
    texts: Sequence[str],
    fits: Callable[[str], bool],
    embed: Callable[[list[str]], Vectors],
) -> Vectors:
    """Embed each text as a unit vector: the mean of its windows, each weighted by its length."""
    windows_by_text = [windows(text, fits) for text in texts]
    rows = iter(l2_normalize(embed([window for parts in windows_by_text for window in parts])))
    sums = [sum(next(rows) * max(len(window), 1) for window in parts) for parts in windows_by_text]
    return l2_normalize(np.stack(sums))


def windows(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Split a text into runs of whole sentences that fit. A sentence that is too long is halved."""
    if fits(text):
        return [text]
    packed: list[str] = []
    for sentence in re.split(r"(?<=[.!?])\s+", text):
        if packed and fits(f"{packed[-1]} {sentence}"):
            packed[-1] += f" {sentence}"
        else:
            packed += _halves(sentence, fits)
    return packed


def checked_vectors(vectors: Vectors, model: str) -> Vectors:
    """Raise ModelError unless every number is finite, so that no other kind is cached or indexed."""
    if not np.isfinite(vectors).all():
        raise ModelError(f"{model} gave a vector that is not finite. Set precision to bfloat16 or float32.")
    return vectors


def l2_normalize(vectors: Vectors) -> Vectors:
    """Scale the last axis to length one."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)
    scaled: Vectors = (vectors / lengths).astype(np.float32)
    return scaled


def _halves(text: str, fits: Callable[[str], bool]) -> list[str]:
    if len(text) < 2 or fits(text):
        return [text]
    cut = max(text.rfind(" ", 0, len(text) // 2 + 1), 0) or len(text) // 2
    return _halves(text[:cut], fits) + _halves(text[cut:].lstrip(), fits)
