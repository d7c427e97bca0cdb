"""Scalar quantization of vectors to int8.

Reading all of them is quick, and unlike an approximate index misses nothing for a query far from every picture.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from askrank.tools.protocols import Vectors

_LANES = 32
"""torch's kernel reads whole registers, so rows are padded to a multiple of this."""


def quantize(vector: Vectors) -> tuple[bytes, float]:
    """Round a vector to int8. Returns its bytes, and the scale that turns them back."""
    scale = float(np.abs(vector).max()) / 127 or 1.0
    quantized = np.rint(vector / scale).astype(np.int8)
    return _padded(quantized).tobytes(), scale


def rough_products(quantized: NDArray[np.int8], scales: Vectors, query: Vectors) -> Vectors:
    """Compute each row's dot product with `query`, to about a thousandth of the query's length."""
    import torch  # NumPy has no fast product of bytes.

    row = torch.from_numpy(_padded(query)[None]).bfloat16()
    ones = torch.ones(len(quantized), dtype=torch.bfloat16)
    unscaled = torch._weight_int8pack_mm(row, torch.from_numpy(quantized), ones)[0]
    products: Vectors = unscaled.float().numpy() * scales
    return products


def _padded(vector: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([vector, np.zeros(-len(vector) % _LANES, vector.dtype)])
