"""Attention over many separate sequences in one row of tokens, at a cost that is linear in their number."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

PACKED = "askrank_packed"
TOWER = "askrank_tower"


@dataclass
class Memory:
    """The keys and values of the tokens so far, by layer."""

    layers: dict[int, tuple[Tensor, Tensor]] = field(default_factory=dict)


@dataclass(frozen=True)
class Segment:
    """A run of tokens that attends to one memory and to itself, and is then added to a memory."""

    mask: Tensor
    """New tokens by all tokens: 0 where attention is allowed, and minus infinity elsewhere."""
    reads: Memory
    writes: Memory


def _packed(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, _: Any, *, scaling: float, **extra: Any
) -> tuple[Tensor, None]:
    layer: Any = module.layer_idx
    segments: list[Segment] = extra["segments"]
    sizes = [len(segment.mask) for segment in segments]
    outputs = []
    for segment, q, k, v in zip(segments, *(x[0].split(sizes, 1) for x in (query * scaling, key, value)), strict=True):
        past_k, past_v = segment.reads.layers.get(layer) or (k[:, :0], v[:, :0])
        k, v = segment.writes.layers[layer] = torch.cat([past_k, k], 1), torch.cat([past_v, v], 1)
        outputs.append(_attend(q, k, v, segment.mask).transpose(0, 1))
    return torch.cat(outputs)[None], None


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    if not q.is_cpu:
        attend = nn.functional.scaled_dot_product_attention
        return attend(q[None], k[None], v[None], mask.to(q.device), scale=1.0, enable_gqa=True)[0]
    # On a CPU two plain products are about twice as fast as the fused kernel.
    scores = (q.reshape(len(k), -1, q.shape[-1]) @ k.mT).view(len(q), *mask.shape).add_(mask)
    return (scores.softmax(-1).view(len(k), -1, k.shape[1]) @ v).view(q.shape)


def _tower(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, _: Any, *, scaling: float, **extra: Any
) -> tuple[Tensor, None]:
    """Unmasked attention on a CPU, a head at a time so that the scores stay in the processor's cache."""
    heads = zip(*(x.flatten(0, 1).contiguous() for x in (query * scaling, key, value)), strict=True)
    return torch.stack([(q @ k.T).softmax(-1) @ v for q, k, v in heads]).view(query.shape).transpose(1, 2), None


AttentionInterface.register(PACKED, _packed)
AttentionInterface.register(TOWER, _tower)
