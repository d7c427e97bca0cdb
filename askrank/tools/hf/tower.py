"""Run a model as far as its language part's input: the picture's features, which no question changes."""

from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch
from PIL.Image import Image
from torch import Tensor

from askrank.tools.hf.chat import Chat
from askrank.tools.hf.packed import Opening
from askrank.tools.hf.quantize import quantize_vision
from askrank.tools.hf.token_merging import merge_tokens_in
from askrank.tools.hf.tree import Prefix
from askrank.values.errors import CallError


class _Reached(Exception):
    """Carries the language model's arguments out of a forward pass, so that each architecture merges its own."""


def int8_towers(network: Any) -> list[Any]:
    """The vision towers that are known to stand 8 bits."""
    return [network.model.vision_model] if network.config.model_type == "smolvlm" else []


class Tower:
    def __init__(self, network: Any, chat: Chat, *, video: bool, int8: bool, merge_tokens: bool) -> None:
        self._network, self._chat, self._video = network, chat, video
        self._to_quantize = int8_towers(network) if int8 else []
        self._merge_tokens = merge_tokens

    def features(self, frames: list[Image], times: Sequence[float]) -> bytes:
        """Everything up to the last special token before the user's words, as safetensors."""
        while self._to_quantize:  # only now, since a search of pictures that it has seen never needs the tower
            tower = self._to_quantize.pop()
            quantize_vision(tower, self._network.dtype, rotate_all=False)
            if self._merge_tokens:
                merge_tokens_in(tower)
        before, _ = self._chat.layout(len(frames), times, self._video)
        inputs = self._chat.inputs(before, frames, times, self._video).to(self._network.device, self._network.dtype)
        given = self._language_inputs(inputs)
        if not given["inputs_embeds"].isfinite().all():
            raise CallError("The vision tower's numbers overflowed. Set precision to bfloat16 or float32.")
        ids: list[int] = inputs["input_ids"][0].tolist()
        special = self._chat.tokenizer.added_tokens_decoder
        end = max(place for place, token in enumerate(ids) if token in special) + 1
        positions = torch.arange(len(ids)) if given.get("position_ids") is None else given["position_ids"]
        tensors = {
            "embeddings": given["inputs_embeds"][0, :end],
            "positions": positions.reshape(-1, len(ids))[-3:, :end],
            "rest": torch.tensor(ids[end - 1 :]),
        }
        if given.get("deepstack_visual_embeds") is not None:
            layers = torch.stack([layer.cpu() for layer in given["deepstack_visual_embeds"]])
            tensors["deepstack"] = layers.new_zeros(len(layers), end, layers.shape[-1])
            tensors["deepstack"][:, given["visual_pos_masks"][0, :end].cpu()] = layers
        return safetensors.torch.save({name: tensor.cpu().contiguous() for name, tensor in tensors.items()})

    def opening(self, features: bytes, times: Sequence[float]) -> Opening:
        tensors: dict[str, Tensor] = safetensors.torch.load(features)
        prefix = Prefix(tensors["embeddings"], tensors["positions"], tensors.get("deepstack"))
        _, after = self._chat.layout(len(times) or 1, times, self._video)
        return Opening(prefix, self._chat.tokenizer.decode(tensors["rest"]), after, anchored=True)

    def _language_inputs(self, inputs: Any) -> dict[str, Any]:
        def stop(module: Any, args: Any, given: dict[str, Any]) -> None:
            raise _Reached(given)

        try:
            with self._network.get_decoder().register_forward_pre_hook(stop, with_kwargs=True):
                self._network(**inputs, use_cache=False)
        except _Reached as reached:
            given: dict[str, Any] = reached.args[0]
        return given
