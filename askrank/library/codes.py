"""Vectors at a byte a number. Reading all of them is quick, and misses nothing for a query far from every picture."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from askrank.tools.protocols import Vectors

_LANES = 32
"""torch's kernel reads whole registers, so rows are padded to a multiple of this."""


def pack(vector: Vectors) -> tuple[bytes, float]:
    """The code, and the step that turns it back into the vector."""
    step = float(np.abs(vector).max()) / 127 or 1.0
    return _padded(np.rint(vector / step).astype(np.int8)).tobytes(), step


def rough_products(codes: NDArray[np.int8], steps: Vectors, query: Vectors) -> Vectors:
    """Each row's dot product with `query`, to about a thousandth of the query's length."""
    import torch  # NumPy has no fast product of bytes.

    row = torch.from_numpy(_padded(query)[None]).bfloat16()
    ones = torch.ones(len(codes), dtype=torch.bfloat16)
    products: Vectors = torch._weight_int8pack_mm(row, torch.from_numpy(codes), ones)[0].float().numpy() * steps
    return products


def _padded(vector: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([vector, np.zeros(-len(vector) % _LANES, vector.dtype)])
