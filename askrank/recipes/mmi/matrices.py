"""The supplement's attention matrices, H over key frames and G over regions, and what they do to embeddings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from askrank.inference.embedding import Embedded, score
from askrank.tools.protocols import Vectors
from askrank.tools.windows import l2_normalize
from askrank.values.ranking import Region

Matrix = NDArray[np.float64]

# A plain softmax over entries that all lie between 0 and 1 would make every row the mean. H's lie closest together.
_H_TEMPERATURE = 0.1
_G_TEMPERATURE = 0.25
_REGION_TEMPERATURE = 2.0
"""In logits. Most regions have nothing to do with the query, so they are pooled more sharply than frames are."""


def temporal_matrix(frames: Vectors, balance: float) -> Matrix:
    """H = λ·PE + (1 - λ)·SD (A.1 to A.3). PE for two frames is the cosine of their position encodings."""
    count, width = frames.shape
    channel = np.arange(width)
    angles = np.arange(count)[:, None] / 10_000 ** (2 * (channel // 2) / width)
    encodings = np.where(channel % 2, np.cos(angles), np.sin(angles))
    return balance * _cosines(encodings) + (1 - balance) * _cosines(frames)


def spatial_matrix(boxes: Sequence[tuple[float, float, float, float]], features: Vectors, balance: float) -> Matrix:
    """G = alpha·P' + (1 - alpha)·S' (B.1 to B.5), for the regions of one frame."""
    if not boxes:
        return np.zeros((0, 0))
    centres = np.array(boxes).reshape(-1, 2, 2).mean(1)
    distances = np.linalg.norm(centres[:, None] - centres, axis=-1)
    return balance * _scaled(-distances) + (1 - balance) * _scaled(_cosines(features))


def temporal_score(frames: Vectors, query: Vectors, balance: float | None) -> float:
    """Mix the frames by H, or with no `balance` by self-attention, and pool them as the first stage does."""
    logits = _self_attention(frames) if balance is None else temporal_matrix(frames, balance) / _H_TEMPERATURE
    return score(Embedded(0.0, 0.0, tuple(range(len(frames))), l2_normalize(_softmax(logits) @ frames)), query)


def spatial_score(
    regions: Sequence[Region], features: Vectors, query: Vectors, balance: float | None
) -> tuple[float, list[float]]:
    """Mix each frame's regions by G, or by self-attention, and pool them all. Also gives each region's share."""
    mixing = np.zeros((len(regions), len(regions)), np.float32)
    for time in {region.time for region in regions}:
        own = [place for place, region in enumerate(regions) if region.time == time]
        boxes, rows = [regions[place].box for place in own], features[own]
        logits = _self_attention(rows) if balance is None else spatial_matrix(boxes, rows, balance) / _G_TEMPERATURE
        mixing[np.ix_(own, own)] = _softmax(logits)
    mixed = l2_normalize(mixing @ features)
    shares = _softmax(mixed @ query / _REGION_TEMPERATURE)
    return float(l2_normalize(shares @ mixed) @ query), (shares @ mixing).tolist()


def _cosines(rows: NDArray[np.floating]) -> Matrix:
    scaled = rows.astype(np.float64) / np.linalg.norm(rows.astype(np.float64), axis=1, keepdims=True).clip(1e-12)
    cosines: Matrix = scaled @ scaled.T
    return cosines


def _scaled(closeness: Matrix) -> Matrix:
    """From 0 to 1. Where B.2 and B.4 divide by zero, every region is as close to the others as to itself."""
    spread = float(np.ptp(closeness))
    return (closeness - closeness.min()) / spread if spread > 1e-9 else np.ones_like(closeness)


def _self_attention(rows: Vectors) -> Matrix:
    """Scaled dot products, of rows that have a layer norm's length."""
    return _cosines(rows) * float(np.sqrt(rows.shape[1]))


def _softmax(logits: NDArray[np.floating]) -> Vectors:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    shares: Vectors = (powers / powers.sum(-1, keepdims=True)).astype(np.float32)
    return shares
