"""A candidate's prompts as one tree of tokens, so that whatever they share is computed once."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from askrank.tools.hf.attention import Memory

ROOT = -1


@dataclass(eq=False)
class Prefix:
    """The start that all of a tree's prompts share, as the language model receives it: a picture, or fixed words."""

    embeddings: Tensor
    positions: Tensor
    """One row, or three for models with three-axis rotary positions."""
    deepstack: Tensor | None = None
    """Qwen3-VL adds these to its first layers' outputs: layers by tokens by width."""
    memory: Memory | None = None
    """Filled by the first pass that uses this prefix."""


@dataclass(eq=False)
class Tree:
    """Nodes are numbered in the order in which they were added. Each sees the prefix and its own ancestors."""

    prefix: Prefix | None
    tokens: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    children: dict[tuple[int, int], int] = field(default_factory=dict)
    hidden: list[Tensor] = field(default_factory=list)
    """The last hidden state of each node that has been through the model."""
    memory: Memory = field(default_factory=Memory)

    def add(self, tokens: Sequence[int], parent: int = ROOT) -> list[int]:
        """Add a path below `parent`, and return its nodes."""
        path = []
        for token in tokens:
            if (parent, token) not in self.children:
                self.children[parent, token] = len(self.tokens)
                self.tokens.append(token)
                self.parents.append(parent)
                self.depths.append(0 if parent == ROOT else self.depths[parent] + 1)
            path.append(parent := self.children[parent, token])
        return path

    def pending(self) -> int:
        """How many tokens the next pass has to compute."""
        unread = len(self.prefix.embeddings) if self.prefix and not self.prefix.memory else 0
        return unread + len(self.tokens) - len(self.hidden)

    def visible(self) -> Tensor:
        """For each new node, which of the prefix's tokens and the nodes it attends to."""
        done, offset = len(self.hidden), len(self.prefix.embeddings) if self.prefix else 0
        seen = np.zeros((len(self.tokens) - done, offset + len(self.tokens)), dtype=bool)
        seen[:, :offset] = True
        for row, node in zip(seen, range(done, len(self.tokens)), strict=True):
            row[offset + node] = True
            while (node := self.parents[node]) != ROOT:
                if node >= done:
                    row |= seen[node - done]
                    break
                row[offset + node] = True
        return torch.from_numpy(seen)
