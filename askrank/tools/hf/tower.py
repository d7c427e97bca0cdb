"""Run a model as far as its language part's input: the picture's features, which no question changes."""

from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch
from PIL.Image import Image
from torch import Tensor

from askrank.tools.hf.chat import Chat
from askrank.tools.hf.packed import PromptPrefix
from askrank.tools.hf.quantize import quantize_vision
from askrank.tools.hf.token_merging import merge_tokens_in
from askrank.tools.hf.tree import EmbeddedPrefix
from askrank.values.errors import CallError


class _Reached(Exception):
    """Carries the language model's arguments out of a forward pass, whatever the architecture."""


def int8_towers(network: Any) -> list[Any]:
    """List the vision towers that are known to stand 8 bits."""
    return [network.model.vision_model] if network.config.model_type == "smolvlm" else []


class Tower:
    """Turns frames into features that can be stored, and features into a prompt's prefix."""

    def __init__(self, network: Any, chat: Chat, *, int8: bool, merge_tokens: bool) -> None:
        self._network, self._chat = network, chat
        self._to_quantize = int8_towers(network) if int8 else []
        self._merge_tokens = merge_tokens

    def quantize(self) -> None:
        """Quantize the tower, once. It is put off, since a search of pictures seen before never needs it."""
        while self._to_quantize:
            tower = self._to_quantize.pop()
            quantize_vision(tower, self._network.dtype, rotate_all=False)
            if self._merge_tokens:
                merge_tokens_in(tower)

    def features(self, frames: list[Image], times: Sequence[float]) -> bytes:
        """Compute the prompt's input up to the last special token before the user's words, as safetensors."""
        self.quantize()
        before, _ = self._chat.media_template(len(frames), times)
        inputs = self._chat.inputs(before, frames, times).to(self._network.device, self._network.dtype)
        decoder_inputs = self._language_inputs(inputs)
        if not decoder_inputs["inputs_embeds"].isfinite().all():
            raise CallError("The vision tower's numbers overflowed. Set precision to bfloat16 or float32.")
        ids: list[int] = inputs["input_ids"][0].tolist()
        special = self._chat.tokenizer.added_tokens_decoder
        end = max(index for index, token in enumerate(ids) if token in special) + 1
        positions = decoder_inputs.get("position_ids")
        if positions is None:
            positions = torch.arange(len(ids))
        tensors = {
            "embeddings": decoder_inputs["inputs_embeds"][0, :end],
            "positions": positions.reshape(-1, len(ids))[-3:, :end],
            "rest": torch.tensor(ids[end - 1 :]),
        }
        if decoder_inputs.get("deepstack_visual_embeds") is not None:
            layers = torch.stack([layer.cpu() for layer in decoder_inputs["deepstack_visual_embeds"]])
            tensors["deepstack"] = layers.new_zeros(len(layers), end, layers.shape[-1])
            tensors["deepstack"][:, decoder_inputs["visual_pos_masks"][0, :end].cpu()] = layers
        return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})

    def prefix(self, features: bytes, times: Sequence[float]) -> PromptPrefix:
        """Unpack what `features` returned."""
        tensors: dict[str, Tensor] = safetensors.torch.load(features)
        embedded = EmbeddedPrefix(tensors["embeddings"], tensors["positions"], tensors.get("deepstack"))
        _, after = self._chat.media_template(len(times) or 1, times)
        return PromptPrefix(embedded, self._chat.tokenizer.decode(tensors["rest"]), after, anchored=True)

    def _language_inputs(self, inputs: Any) -> dict[str, Any]:
        def stop(module: Any, args: Any, decoder_inputs: dict[str, Any]) -> None:
            raise _Reached(decoder_inputs)

        try:
            with self._network.get_decoder().register_forward_pre_hook(stop, with_kwargs=True):
                self._network(**inputs, use_cache=False)
        except _Reached as reached:
            decoder_inputs: dict[str, Any] = reached.args[0]
        return decoder_inputs
