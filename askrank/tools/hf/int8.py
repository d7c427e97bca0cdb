"""Linear layers with 8-bit weights and activations, for processors with VNNI instructions."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from askrank.tools.hf.attention import TOWER
from askrank.tools.hf.memory import discard

_BLOCK = 64
_PIECE = 1 << 19
_SAME_INPUT = {"k_proj": "q_proj", "v_proj": "q_proj", "up_proj": "gate_proj"}


class Int8Linear(nn.Module):
    """Each token has its own scale, so that its result does not depend on what else is in the batch.

    With `spread`, inputs and weights are both rotated by a block Hadamard matrix. That leaves the product as it is, and
    spreads the few very large channels that would otherwise take up the whole range.
    """

    def __init__(self, layers: Sequence[nn.Linear], dtype: torch.dtype, *, spread: bool) -> None:
        """It gives the outputs of all `layers`, side by side. `dtype` is the inputs'; the weights may be wider."""
        super().__init__()
        width = layers[0].in_features
        self.spread = spread and width % _BLOCK == 0
        # A few rows at a time stay in the processor's cache, and need no fresh memory.
        pieces = [piece for layer in layers for piece in layer.weight.detach().split(max(_PIECE // width, 1))]
        weights, scales = zip(*(_rounded(piece.to(dtype), self.spread) for piece in pieces), strict=True)
        self.packed = torch.ops.onednn.qlinear_prepack(torch.cat(weights), [256, width])
        self.scales = torch.cat(scales).float().flatten()
        self.zeros = torch.zeros(len(self.scales), dtype=torch.long)
        self.bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers]).to(dtype)

    def forward(self, x: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        rounded, scale = _rounded(x, self.spread)
        # oneDNN takes signed inputs too, but is then thousands of times slower.
        unsigned = rounded.view(torch.uint8).bitwise_xor_(128)
        y: Tensor = torch.ops.onednn.qlinear_pointwise.default(
            unsigned, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, dtype or x.dtype, "none", [], ""
        )
        y = y.mul_(scale) if self.bias is None else torch.addcmul(self.bias, y, scale, out=y)
        return y.view(*x.shape[:-1], -1)


class _Projections:
    """Layers that get the same input one after another, as one product."""

    def __init__(self, layers: Sequence[nn.Linear], dtype: torch.dtype, spread: bool) -> None:
        self._product = Int8Linear(layers, dtype, spread=spread).forward
        self._widths = [layer.out_features for layer in layers]
        self._input: Tensor | None = None
        self._outputs: dict[int, Tensor] = {}

    def output(self, place: int, x: Tensor) -> Tensor:
        if x is not self._input or place not in self._outputs:
            self._outputs = dict(enumerate(self._product(x).split(self._widths, -1)))
        y = self._outputs.pop(place)
        self._input = x if self._outputs else None
        return y


def quantise_text(layers: nn.Module, dtype: torch.dtype) -> None:
    """Replace every linear layer. A language model has outlying channels everywhere."""
    _quantise(layers, dtype, spread_all=True)


def quantise_vision(tower: Any, dtype: torch.dtype, *, spread_all: bool) -> None:
    """Replace the linear layers of a SigLIP tower's encoder. Its worst outliers come after the activation."""
    tower.config._attn_implementation = TOWER
    # The patches come transposed, and every residual sum and norm would otherwise copy them.
    tower.embeddings.register_forward_hook(lambda module, given, patches: patches.contiguous())
    _quantise(tower.encoder, dtype, spread_all)
    for layer in tower.encoder.layers:
        if type(layer.mlp.activation_fn).__name__ == "GELUTanh":
            # The exact function is six times faster on a CPU, and differs by less than the rounding.
            layer.mlp.activation_fn = nn.GELU()


def _quantise(root: nn.Module, dtype: torch.dtype, spread_all: bool) -> None:
    for parent in list(root.modules()):
        groups: dict[str, dict[str, nn.Linear]] = {}
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                groups.setdefault(_SAME_INPUT.get(name, name), {})[name] = child
        for group in groups.values():
            first, *_ = layers = list(group.values())
            together = _Projections(layers, dtype, spread_all or first.in_features > first.out_features)
            for place, (name, layer) in enumerate(group.items()):
                delattr(parent, name)
                setattr(parent, name, partial(together.output, place))
                discard(layer.weight)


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
