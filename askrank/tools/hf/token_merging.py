"""Token merging for a vision tower: patches that are alike go through the later layers as one token."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutput

_LAYERS, _PATCHES = 12, 1024
_TOKENS_BEFORE_LAYER = {4: 800, 5: 608, 6: 480, 8: 384}
"""Merging in the first third of the tower costs several times as much accuracy for the time that it saves."""


def merge_tokens_in(tower: Any) -> None:
    """Make `tower` merge tokens, if it has the shape that the schedule was measured for: SmolVLM2-500M's."""
    if (len(tower.encoder.layers), tower.embeddings.num_patches) == (_LAYERS, _PATCHES):
        tower.encoder = MergingEncoder(tower.encoder.layers, _TOKENS_BEFORE_LAYER)


class MergingEncoder(nn.Module):
    """Stands in for a SigLIP encoder. At its end, each patch gets the token that it was merged into."""

    def __init__(self, layers: nn.ModuleList, tokens_before_layer: dict[int, int]) -> None:
        super().__init__()
        self.layers = layers
        self._tokens_before_layer = tokens_before_layer

    def forward(self, inputs_embeds: Tensor, attention_mask: None = None) -> BaseModelOutput:
        encoded = [self._encode(patches) for patches in inputs_embeds]
        return BaseModelOutput(last_hidden_state=torch.stack(encoded))

    def _encode(self, tokens: Tensor) -> Tensor:
        sizes = torch.ones(len(tokens))
        token_of_patch = torch.arange(len(tokens))
        size_bias = None
        for index, layer in enumerate(self.layers):
            if index in self._tokens_before_layer:
                groups = nearest_groups(tokens, sizes, self._tokens_before_layer[index])
                tokens, sizes = _group_means(tokens, sizes, groups)
                token_of_patch = groups[token_of_patch]
                # A token draws as much attention as all of its patches would have.
                size_bias = sizes.log().to(tokens.dtype).view(1, 1, 1, -1)
            tokens = layer(tokens[None], size_bias)[0]
        return tokens[token_of_patch]


def nearest_groups(tokens: Tensor, sizes: Tensor, count: int) -> Tensor:
    """Join tokens to their nearest neighbours until `count` groups are left, and return each token's group.

    The cost of a join is Ward's: the squared error that it adds, over all the patches of both tokens.
    """
    points = tokens.float()
    squares = points.square().sum(1)
    distances = torch.addmm(squares[:, None] + squares, points, points.T, alpha=-2)
    costs = distances.div_(1 / sizes[:, None] + 1 / sizes).fill_diagonal_(torch.inf)
    least_costs, neighbours = costs.min(1)
    cheapest_first = least_costs.argsort(stable=True)

    joined: dict[int, int] = {}
    anchors: set[int] = set()
    for token, neighbour in zip(cheapest_first.tolist(), neighbours[cheapest_first].tolist(), strict=True):
        if len(tokens) - len(joined) <= count:
            break
        # No chains, which would join tokens that are not alike.
        if token not in anchors and neighbour not in joined:
            joined[token] = neighbour
            anchors.add(neighbour)
    anchor_of_token = torch.tensor([joined.get(token, token) for token in range(len(tokens))])
    groups: Tensor = anchor_of_token.unique(return_inverse=True)[1]
    return groups


def _group_means(tokens: Tensor, sizes: Tensor, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Each group's mean over its patches, and their number."""
    group_sizes = torch.bincount(groups, weights=sizes)
    sums = torch.zeros(len(group_sizes), tokens.shape[1]).index_add_(0, groups, tokens * sizes[:, None])
    return sums.div_(group_sizes[:, None]).to(tokens.dtype), group_sizes
