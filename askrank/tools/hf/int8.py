"""Linear layers with 8-bit weights and activations, for processors with VNNI instructions."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from askrank.tools.hf.attention import TOWER
from askrank.tools.hf.memory import discard

_BLOCK = 64
_PIECE = 1 << 19


class Int8Linear(nn.Module):
    """Each token has its own scale, so that its result does not depend on what else is in the batch.

    With `spread`, inputs and weights are both rotated by a block Hadamard matrix. That leaves the product as it is, and
    spreads the few very large channels that would otherwise take up the whole range.
    """

    _last: tuple[Tensor, bool, Tensor, Tensor] | None = None

    def __init__(self, linear: nn.Linear, dtype: torch.dtype, *, spread: bool) -> None:
        """`dtype` is that of the inputs. The layer's own weights may be wider."""
        super().__init__()
        self.spread = spread and linear.in_features % _BLOCK == 0
        self.scales = torch.empty(linear.out_features, dtype=torch.float32)
        weights = torch.empty(linear.weight.shape, dtype=torch.int8)
        # A few rows at a time stay in the processor's cache, and need no fresh memory.
        rows = max(_PIECE // linear.in_features, 1)
        for piece, scales, out in zip(*(x.split(rows) for x in (linear.weight, self.scales, weights)), strict=True):
            out[:], scales[:, None] = _rounded(piece.detach().to(dtype), self.spread)
        self.packed = torch.ops.onednn.qlinear_prepack(weights, [256, linear.in_features])
        self.zeros = torch.zeros(linear.out_features, dtype=torch.long)
        self.bias = None if linear.bias is None else linear.bias.to(dtype)

    def forward(self, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        rounded, scale = self._round(x)
        y: Tensor = torch.ops.onednn.qlinear_pointwise.default(
            rounded, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, dtype or x.dtype, "none", [], ""
        )
        y = y.mul_(scale) if self.bias is None else torch.addcmul(self.bias, y, scale, out=y)
        return y.view(*x.shape[:-1], -1)

    def _round(self, x: Tensor) -> tuple[Tensor, Tensor]:
        # Query, key and value projections get the same input one after another, as do gate and up.
        if (last := Int8Linear._last) and last[0] is x and last[1] == self.spread:
            return last[2], last[3]
        rounded, scale = _rounded(x, self.spread)
        # oneDNN takes signed inputs too, but is then thousands of times slower.
        unsigned = rounded.view(torch.uint8).bitwise_xor_(128)
        Int8Linear._last = (x, self.spread, unsigned, scale)
        return unsigned, scale


def quantise_text(layers: nn.Module, dtype: torch.dtype) -> None:
    """Replace every linear layer. A language model has outlying channels everywhere."""
    for parent, name, child in _children(layers):
        if isinstance(child, nn.Linear):
            setattr(parent, name, Int8Linear(child, dtype, spread=True))
            discard(child.weight)


def quantise_vision(tower: Any, dtype: torch.dtype, *, spread_all: bool) -> None:
    """Replace the linear layers of a SigLIP tower's encoder. Its worst outliers come after the activation."""
    tower.config._attn_implementation = TOWER
    # The patches come transposed, and every residual sum and norm would otherwise copy them.
    tower.embeddings.register_forward_hook(lambda module, given, patches: patches.contiguous())
    for parent, name, child in _children(tower.encoder):
        if isinstance(child, nn.Linear):
            setattr(parent, name, Int8Linear(child, dtype, spread=spread_all or child.in_features > child.out_features))
            discard(child.weight)
        elif type(child).__name__ == "GELUTanh":
            # The exact function is six times faster on a CPU, and differs by less than the rounding.
            setattr(parent, name, nn.GELU())


def _children(root: nn.Module) -> list[tuple[nn.Module, str, nn.Module]]:
    return [(parent, name, child) for parent in root.modules() for name, child in parent.named_children()]


def _rounded(x: Tensor, spread: bool) -> tuple[Tensor, Tensor]:
    """Rows of bytes, and each row's scale."""
    rows = (x.reshape(-1, _BLOCK) @ _hadamard(x.dtype) if spread else x).reshape(-1, x.shape[-1])
    # Without their sign, floats sort as their bits do, and integers are compared four times faster.
    bits = torch.int16 if x.element_size() == 2 else torch.int32
    largest = (rows.view(bits) & torch.iinfo(bits).max).amax(1, keepdim=True).view(x.dtype)
    scale = largest.clamp_(min=1e-12).div_(126)
    return rows.div(scale).round_().to(torch.int8), scale


@cache
def _hadamard(dtype: torch.dtype) -> Tensor:
    signs = [[(-1.0) ** (row & column).bit_count() for column in range(_BLOCK)] for row in range(_BLOCK)]
    return torch.tensor(signs).div(_BLOCK**0.5).to(dtype)
