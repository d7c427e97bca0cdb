"""The tuned path: many candidates' token trees in each forward pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from askrank.tools.hf.attention import PACKED, Memory, Segment, rounded_up
from askrank.tools.hf.chat import Chat, shared_start
from askrank.tools.hf.int8 import Int8Linear
from askrank.tools.hf.memory import discard
from askrank.tools.hf.quantize import quantize_layers
from askrank.tools.hf.readers import Reader, read_check, read_likelihood, read_text
from askrank.tools.hf.tree import Prefix, Tree
from askrank.tools.protocols import Check, Likelihood, Reply, Request

ARCHITECTURES = {"smolvlm", "qwen2_vl", "qwen2_5_vl", "qwen3_vl", "llava", "llama", "qwen2", "qwen3"}
"""Those for which the tests show that a packed pass equals plain calls."""
_DECODERS = {"llama", "qwen2", "qwen3", "qwen2_vl_text", "qwen2_5_vl_text", "qwen3_vl_text"}
"""LLaVA can be built on any language model."""


def can_pack(config: Any) -> bool:
    """Packed attention knows nothing of sliding windows or linear attention."""
    text = config.get_text_config()
    windowed = getattr(text, "sliding_window", None) or set(getattr(text, "layer_types", ()) or ()) - {"full_attention"}
    return config.model_type in ARCHITECTURES and text.model_type in _DECODERS and not windowed


@dataclass(frozen=True)
class Opening:
    """A prefix, and the template's words between it and the prompt and after the prompt."""

    prefix: Prefix | None
    before: str
    after: str
    anchored: bool = False
    """`before` starts with the prefix's last token, a special one, so that it is tokenized as in the whole prompt."""


class Packed:
    """Runs a model's language part."""

    def __init__(self, network: Any, chat: Chat, *, int8: bool) -> None:
        self.chat = chat
        self.decoder = network.get_decoder()
        self.decoder.config._attn_implementation = PACKED
        self._embed = network.get_input_embeddings()
        self._head = network.get_output_embeddings()
        self._axes = 3 if hasattr(network.base_model, "get_rope_index") else 1
        # Weights that a device map has offloaded are on no device, and accelerate moves their inputs itself.
        self._device = torch.device("cpu") if self._embed.weight.is_meta else self._embed.weight.device
        # Small passes keep a CPU's activations in its cache; a GPU wants large ones.
        self._budget = 448 if self._device.type == "cpu" else 16384
        if int8:
            quantize_layers(self.decoder.layers, self._embed.weight.dtype)
            stored, self._head = self._head.weight, Int8Linear([self._head], self._embed.weight.dtype, rotate=True)
            network.set_output_embeddings(None)
            if stored.data_ptr() != self._embed.weight.data_ptr():
                discard(stored)

    def fixed_words(self, ids: Sequence[int]) -> Prefix:
        """A prefix of text alone."""
        return Prefix(self._embedded(ids), torch.arange(len(ids))[None])

    def read(self, readers: Sequence[tuple[Tree, Reader]]) -> dict[Reader, Reply]:
        """Pass the trees through the model until every reader has its reply."""
        replies: dict[Reader, Reply] = {}
        wanted: dict[Tree, dict[Reader, list[int]]] = {}
        for tree, reader in readers:
            wanted.setdefault(tree, {})[reader] = next(reader)
        while wanted:
            for trees in self._groups(list(wanted)):
                self.forward(trees)
                asked = [(tree, reader, nodes) for tree in trees for reader, nodes in wanted[tree].items()]
                logits = self.logits([tree.hidden[node] for tree, _, nodes in asked for node in nodes])
                for (tree, reader, _), rows in zip(asked, logits.split([len(a[2]) for a in asked]), strict=True):
                    try:
                        wanted[tree][reader] = reader.send(rows)
                    except StopIteration as done:
                        replies[reader] = done.value
                        del wanted[tree][reader]
            wanted = {tree: left for tree, left in wanted.items() if left}
        return replies

    def forward(self, trees: Sequence[Tree]) -> None:
        """Compute each tree's new nodes, and any prefix that has not been computed yet, in one pass."""
        prefixes = {tree.prefix: Memory() for tree in trees if tree.prefix and not tree.prefix.memory}
        trees = [tree for tree in trees if len(tree.tokens) > len(tree.hidden)]
        if not trees:
            return
        words = self._embedded([token for tree in trees for token in tree.tokens[len(tree.hidden) :]])
        # A prefix is a segment of its own, so its keys come out the same whichever questions first met it.
        segment = partial(Segment.of, like=words)
        segments = [
            segment(torch.ones(len(p.embeddings), len(p.embeddings), dtype=torch.bool).tril(), Memory(), memory)
            for p, memory in prefixes.items()
        ]
        positions = [prefix.positions.expand(self._axes, -1) for prefix in prefixes]
        for tree in trees:
            start = (tree.prefix.memory or prefixes[tree.prefix]) if tree.prefix else Memory()
            segments.append(segment(tree.visible(), tree.memory if tree.hidden else start, tree.memory))
            first = int(tree.prefix.positions.max()) + 1 if tree.prefix else 0
            positions.append((torch.tensor(tree.depths[len(tree.hidden) :]) + first).expand(self._axes, -1))
        padding = rounded_up(size := sum(segment.size for segment in segments)) - size
        words = torch.nn.functional.pad(words, (0, 0, 0, padding))
        position_ids = torch.nn.functional.pad(torch.cat(positions, 1), (0, padding)).to(words.device)
        hidden = self.decoder(
            inputs_embeds=torch.cat([*(prefix.embeddings.to(words) for prefix in prefixes), words])[None],
            position_ids=position_ids[:, None] if self._axes > 1 else position_ids,
            use_cache=False,
            segments=segments,
            **_deepstack(list(prefixes), len(words)),
        ).last_hidden_state[0, -len(words) : size]
        for prefix, memory in prefixes.items():
            prefix.memory = memory
        for tree, rows in zip(trees, hidden.split([len(t.tokens) - len(t.hidden) for t in trees]), strict=True):
            tree.hidden += rows.unbind()

    def logits(self, rows: list[Tensor]) -> Tensor:
        """The output head, at these rows only."""
        hidden = torch.stack(rows + rows[:1] * (rounded_up(len(rows)) - len(rows)))
        logits: Tensor = self._head(hidden, torch.float32) if isinstance(self._head, Int8Linear) else self._head(hidden)
        return logits[: len(rows)].float()

    def reader(self, tree: Tree, opening: Opening, request: Request) -> tuple[Tree, Reader]:
        """What `read` takes for one request."""
        text = opening.before + self.chat.plain(request.prompt) + opening.after
        known = len(opening.prefix.embeddings) if opening.prefix else 0
        skip = 1 if opening.anchored else known
        prompt = self.chat.encode(text, start=not opening.anchored)[skip:]
        whole = prompt
        if isinstance(request, Likelihood):
            text += self.chat.reply(opening.after, request.text)
            whole = self.chat.encode(text, start=not opening.anchored)[skip:]
        self.chat.check_length(known + len(whole), request)
        if isinstance(request, Check):
            return tree, read_check(self.chat, tree, prompt)
        if isinstance(request, Likelihood):
            return tree, read_likelihood(tree, whole, len(whole) - shared_start(prompt, whole))
        return tree, read_text(self.chat, tree, prompt, request)

    def _groups(self, trees: list[Tree]) -> Iterator[list[Tree]]:
        group: list[Tree] = []
        size = 0
        for tree in trees:
            if group and size + tree.pending() > self._budget:
                yield group
                group, size = [], 0
            group.append(tree)
            size += tree.pending()
        yield group

    def _embedded(self, ids: Sequence[int]) -> Tensor:
        embeddings: Tensor = self._embed(torch.tensor(ids, device=self._device))
        return embeddings


def _deepstack(prefixes: list[Prefix], words: int) -> dict[str, Any]:
    if not (stacks := [prefix.deepstack for prefix in prefixes if prefix.deepstack is not None]):
        return {}
    marks = [torch.full([len(prefix.embeddings)], prefix.deepstack is not None) for prefix in prefixes]
    return {
        "visual_pos_masks": torch.cat([*marks, torch.zeros(words, dtype=torch.bool)])[None],
        "deepstack_visual_embeds": list(torch.cat(stacks, 1)),
    }
