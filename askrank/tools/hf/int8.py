"""Linear layers with 8-bit weights and activations, for processors with VNNI instructions."""

from functools import cache

import torch
from torch import Tensor, nn

_BLOCK = 64
_PIECE = 1 << 19


class Int8Linear(nn.Module):
    """Each token has its own scale, so that its result does not depend on what else is in the batch.

    With `spread`, inputs and weights are both rotated by a block Hadamard matrix. That leaves the product as it is, and
    spreads the few very large channels that would otherwise take up the whole range.
    """

    _last: tuple[Tensor, bool, Tensor, Tensor] | None = None

    def __init__(self, linear: nn.Linear, *, spread: bool) -> None:
        super().__init__()
        self.spread = spread and linear.in_features % _BLOCK == 0
        self.scales = torch.empty(linear.out_features, dtype=torch.float32)
        rounded = torch.empty(linear.weight.shape, dtype=torch.int8)
        # A few rows at a time stay in the processor's cache, and need no fresh memory.
        rows = max(_PIECE // linear.in_features, 1)
        for piece, scales, out in zip(*(x.split(rows) for x in (linear.weight, self.scales, rounded)), strict=True):
            weight = (_rotate(piece) if self.spread else piece).detach().float()
            scales.copy_(weight.abs().amax(1).clamp_(min=1e-12) / 127)
            out.copy_(weight.div(scales[:, None]).round_())
        self.packed = torch.ops.onednn.qlinear_prepack(rounded, [256, linear.in_features])
        self.zeros = torch.zeros(linear.out_features, dtype=torch.long)
        self.bias = linear.bias

    def forward(self, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        rounded, scale = self._round(x)
        y: Tensor = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, dtype or x.dtype, "none", [], ""
        )
        y = y.mul_(scale) if self.bias is None else torch.addcmul(self.bias, y, scale, out=y)
        return y.view(*x.shape[:-1], -1)

    def _round(self, x: Tensor) -> tuple[Tensor, Tensor]:
        # Query, key and value projections get the same input one after another, as do gate and up.
        if (last := Int8Linear._last) and last[0] is x and last[1] == self.spread:
            return last[2], last[3]
        rows = (_rotate(x) if self.spread else x).reshape(-1, x.shape[-1])
        scale = rows.abs().amax(1, keepdim=True).clamp_(min=1e-12).div_(126)
        rounded = rows.div(scale).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128)
        Int8Linear._last = (x, self.spread, rounded, scale)
        return rounded, scale


def quantise_text(layers: nn.Module) -> None:
    """Replace every linear layer. A language model has outlying channels everywhere."""
    for parent in list(layers.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child, spread=True))


def quantise_vision(layers: nn.Module) -> None:
    """Replace every linear layer. A vision tower has its outliers after the activation."""
    for parent in list(layers.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                setattr(parent, name, Int8Linear(child, spread=child.in_features > child.out_features))
            elif type(child).__name__ == "GELUTanh":
                # The exact function is six times faster on a CPU, and differs by less than the rounding.
                setattr(parent, name, nn.GELU())


def _rotate(x: Tensor) -> Tensor:
    return (x.reshape(-1, _BLOCK) @ _hadamard(x.dtype)).view(x.shape)


@cache
def _hadamard(dtype: torch.dtype) -> Tensor:
    signs = [[(-1.0) ** (row & column).bit_count() for column in range(_BLOCK)] for row in range(_BLOCK)]
    return torch.tensor(signs).div(_BLOCK**0.5).to(dtype)
