"""Replace a network's linear layers with int8 ones."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from askrank.tools.hf.attention import TOWER
from askrank.tools.hf.int8 import Int8Linear
from askrank.tools.hf.internals import set_attention
from askrank.tools.hf.loading import discard

_SAME_INPUT = {"k_proj": "q_proj", "v_proj": "q_proj", "up_proj": "gate_proj"}


def quantize_layers(root: nn.Module, dtype: torch.dtype, *, rotate_all: bool = True) -> None:
    """Replace every linear layer below `root`.

    A language model has outlying channels everywhere. A vision tower has its worst after the activation,
    which is all that is rotated without `rotate_all`.
    """
    for parent in list(root.modules()):
        groups: dict[str, dict[str, nn.Linear]] = {}
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear):
                groups.setdefault(_SAME_INPUT.get(name, name), {})[name] = child
        for group in groups.values():
            layers = list(group.values())
            after_activation = layers[0].in_features > layers[0].out_features
            fused = _FusedProjections(layers, dtype, rotate=rotate_all or after_activation)
            for index, (name, layer) in enumerate(group.items()):
                delattr(parent, name)
                setattr(parent, name, partial(fused.output, index))
                discard(layer.weight)


def quantize_siglip(encoder: Any, dtype: torch.dtype, *, rotate_all: bool = True) -> None:
    """Replace the linear layers of a SigLIP encoder, for pictures or for text."""
    quantize_layers(encoder, dtype, rotate_all=rotate_all)
    for layer in encoder.layers:
        if type(layer.mlp.activation_fn).__name__ == "GELUTanh":
            # The exact function is several times faster on a CPU, and differs by less than the rounding.
            layer.mlp.activation_fn = nn.GELU()


def quantize_vision(tower: Any, dtype: torch.dtype, *, rotate_all: bool) -> None:
    """Quantize a SigLIP vision tower, and give it the attention that is fastest on a CPU."""
    set_attention(tower, TOWER)
    # The patches come transposed, and every residual sum and norm would otherwise copy them.
    tower.embeddings.register_forward_hook(lambda module, given, patches: patches.contiguous())
    quantize_siglip(tower.encoder, dtype, rotate_all=rotate_all)


class _FusedProjections:
    """Layers that get the same input one after another, as one product."""

    def __init__(self, layers: Sequence[nn.Linear], dtype: torch.dtype, *, rotate: bool) -> None:
        self._product = Int8Linear(layers, dtype, rotate=rotate).forward
        self._widths = [layer.out_features for layer in layers]
        self._input: Tensor | None = None
        self._outputs: dict[int, Tensor] = {}

    def output(self, index: int, x: Tensor) -> Tensor:
        if x is not self._input or index not in self._outputs:
            self._outputs = dict(enumerate(self._product(x).split(self._widths, -1)))
        y = self._outputs.pop(index)
        self._input = x if self._outputs else None
        return y
