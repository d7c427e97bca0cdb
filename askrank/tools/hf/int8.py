"""A linear layer with 8-bit weights and activations."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor, nn

from askrank.tools.hf.onednn import int8_kernel

_HADAMARD_SIZE = 64
_WEIGHTS_AT_ONCE = 1 << 19
_LARGEST = 126
"""Not 127, since dividing by the scale in bfloat16 can be off by one."""


class Int8Linear(nn.Module):
    """Gives the outputs of all `layers`, side by side. `dtype` is the inputs'; the weights may be wider.

    Each token has its own scale, so that its result does not depend on what else is in the batch.

    With `rotate`, inputs and weights are both multiplied by a block Hadamard matrix. That leaves the product
    as it is, and spreads the few very large channels that would otherwise take up the whole range.
    """

    def __init__(self, layers: Sequence[nn.Linear], dtype: torch.dtype, *, rotate: bool) -> None:
        super().__init__()
        width = layers[0].in_features
        self.rotate = rotate and width % _HADAMARD_SIZE == 0
        # A few rows at a time stay in the processor's cache, and need no fresh memory.
        rows_at_once = max(_WEIGHTS_AT_ONCE // width, 1)
        pieces = [piece for layer in layers for piece in layer.weight.detach().split(rows_at_once)]
        quantized_pieces = (quantize_weights(self._rows(piece.to(dtype))) for piece in pieces)
        weights, scales = zip(*quantized_pieces, strict=True)
        self.kernel = int8_kernel(torch.cat(weights), torch.cat(scales))
        self.bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers]).to(dtype)

    def forward(self, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        rows = self._rows(x)
        quantized, scale = _quantize(rows, _largest_magnitude(rows))
        y = self.kernel(quantized, dtype or x.dtype)
        y = y.mul_(scale) if self.bias is None else torch.addcmul(self.bias, y, scale, out=y)
        return y.view(*x.shape[:-1], -1)

    def _rows(self, x: Tensor) -> Tensor:
        rotated = x.reshape(-1, _HADAMARD_SIZE) @ _hadamard(x.dtype) if self.rotate else x
        return rotated.reshape(-1, x.shape[-1])


def quantize_weights(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Round each row to bytes, and return them with the row's scale.

    Without VNNI, a processor adds each two neighbouring products in 16 bits. That cannot overflow as long as
    the sum of their two weights fits a byte too, which costs less than half of the bit that 7-bit weights would.
    """
    pair_sums = rows[:, :-1:2] + rows[:, 1::2]
    return _quantize(rows, torch.maximum(_largest_magnitude(rows), _largest_magnitude(pair_sums)))


def _quantize(rows: Tensor, largest: Tensor) -> tuple[Tensor, Tensor]:
    scale = largest.clamp_(min=1e-12).div_(_LARGEST)
    return rows.div(scale).round_().to(torch.int8), scale


def _largest_magnitude(rows: Tensor) -> Tensor:
    # Without their sign, floats sort as their bits do, and integers are compared four times faster.
    bits = torch.int16 if rows.element_size() == 2 else torch.int32
    return (rows.view(bits) & torch.iinfo(bits).max).amax(1, keepdim=True).view(rows.dtype)


@cache
def _hadamard(dtype: torch.dtype) -> Tensor:
    sizes = range(_HADAMARD_SIZE)
    signs = [[(-1.0) ** (row & column).bit_count() for column in sizes] for row in sizes]
    return torch.tensor(signs).div(_HADAMARD_SIZE**0.5).to(dtype)
