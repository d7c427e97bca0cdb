"""Train LoRA factors on a model's last language layers, from pictures' cached features."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from askrank.tools.extras import import_extra
from askrank.tools.hf.adapter import PEFT_PREFIX, Lora, model_id
from askrank.tools.hf.loading import placement
from askrank.tools.hf.model import TransformersModel
from askrank.tools.hf.packed import PromptPrefix, can_pack
from askrank.tools.hf.tree import Tree
from askrank.tools.protocols import Check, Likelihood
from askrank.values.errors import ModelError, StoreError
from askrank.values.saving import write_whole
from askrank.values.settings import Settings

RETRIEVAL, SELF_IDENTIFICATION = 0.6, 0.3
_RANK, _SCALE = 8, 2
_LAYERS = 0.25
"""The share that is trained. The backward pass stops below them, which halves a step's time."""
_SIGNAL_WEIGHT = 0.3
"""About what the fusion gives the log-odds and the likelihood."""


@dataclass(frozen=True)
class Contender:
    """One candidate in a training example, and what is asked about it."""

    prefix: PromptPrefix
    check: Check
    caption: Likelihood
    lead: float
    """Its score before the model has looked."""


class Trainer:
    """Trains an adapter, with no randomness in a step. Its methods block, and run on the models' thread."""

    def __init__(self, name: str, settings: Settings) -> None:
        peft = import_extra("peft", "tune", "Tuning")
        device = settings.places.get("model")
        # int8 has no gradients, and float16's underflow.
        precision = "bfloat16" if placement(device, settings.precision).dtype == torch.bfloat16 else "float32"
        model = TransformersModel(name, settings.model_copy(update={"precision": precision}), device)
        if not can_pack(model.network.config):
            raise ModelError(f"{name} cannot be tuned. Choose a SmolVLM2, Qwen-VL or LLaVA model.")
        self._packed = model.packed
        layers = self._packed.decoder.layers
        trained_layers = layers[-math.ceil(len(layers) * _LAYERS) :]
        linear = {module for module in trained_layers.modules() if isinstance(module, torch.nn.Linear)}
        targets = [path for path, module in model.network.named_modules() if module in linear]
        config = peft.LoraConfig(r=_RANK, lora_alpha=_RANK * _SCALE, target_modules=targets)
        # Taken first, since peft shortens a long list of targets in place.
        self._config = config.to_dict() | {"base_model_name_or_path": model_id(name), "inference_mode": True}
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            peft.inject_adapter_in_model(config, model.network)
        self._factors: dict[str, Any] = {}
        for path in targets:
            layer = model.network.get_submodule(path)
            self._factors[f"{PEFT_PREFIX}{path}.lora_A.weight"] = layer.lora_A["default"].float().weight
            self._factors[f"{PEFT_PREFIX}{path}.lora_B.weight"] = layer.lora_B["default"].float().weight
        self._optimiser = torch.optim.AdamW(self._factors.values(), weight_decay=0.01)
        self.losses: list[float] = []

    def step(self, contenders: Sequence[Contender], terms: Likelihood, rate: float) -> None:
        """Learn from one list, whose first entry is the right one."""
        retrieval, self_identification = self.loss(contenders, terms)
        loss = RETRIEVAL * retrieval + SELF_IDENTIFICATION * self_identification
        if not loss.isfinite():
            raise ModelError("The training diverged. Start again with a lower rate.")
        self._optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._factors.values(), 1.0)
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        self.losses.append(loss.item())

    def loss(self, contenders: Sequence[Contender], terms: Likelihood) -> tuple[Tensor, Tensor]:
        """Compute the listwise cross-entropy, and the answer terms' cross-entropy a token."""
        relevant, *negatives = contenders
        *relevant_values, terms_log_probabilities = self.read(
            relevant.prefix, [relevant.check, relevant.caption, terms]
        )
        values = [relevant_values]
        values += [self.read(other.prefix, [other.check, other.caption]) for other in negatives]
        scores = [
            contender.lead + _SIGNAL_WEIGHT * (log_odds + caption.sum())
            for contender, (log_odds, caption) in zip(contenders, values, strict=True)
        ]
        return -torch.stack(scores).log_softmax(0)[0], -terms_log_probabilities.mean()

    @torch.no_grad()
    def mean_log_odds(self, contenders: Sequence[Contender]) -> float:
        """Average their log-odds of yes. The retrieval loss sees only differences, and lets this wander."""
        return statistics.fmean(self.read(one.prefix, [one.check])[0].item() for one in contenders)

    def read(self, prefix: PromptPrefix, requests: Sequence[Check | Likelihood]) -> list[Tensor]:
        """Compute, with gradients, a check's log-odds or the log-probability of each of a text's tokens."""
        packed, chat = self._packed, self._packed.chat
        # The KV cache that an earlier pass left in the prefix came from other weights.
        tree = Tree(prefix.embedded and replace(prefix.embedded, kv_cache=None))
        wanted_nodes = [next(packed.reader(tree, prefix, request)) for request in requests]
        packed.forward([tree])
        logits = packed.logits([tree.hidden[node] for nodes in wanted_nodes for node in nodes])
        log_probabilities = logits.log_softmax(-1).split([len(nodes) for nodes in wanted_nodes])
        values = []
        for request, nodes, rows in zip(requests, wanted_nodes, log_probabilities, strict=True):
            if isinstance(request, Check):
                yes, no = (rows[0, ids].logsumexp(0) for ids in chat.yes_and_no_ids)
                values.append(yes - no)
            else:
                # The last token is only read, and so is in no tree.
                last = chat.encode(chat.as_reply(prefix.after, request.text))[-1]
                targets = [*(tree.tokens[node] for node in nodes[1:]), last]
                values.append(rows[range(len(nodes)), targets])
        return values

    def lora(self) -> Lora:
        """Give the adapter as PEFT saves it."""
        return Lora(self._config, {name: weight.detach().cpu() for name, weight in self._factors.items()})

    def save(self, path: Path) -> None:
        """Write a checkpoint with all that the next step depends on."""
        tensors = {"losses": torch.tensor(self.losses, dtype=torch.float64)}
        for name, weight in self._factors.items():
            state = {"weight": weight.detach(), **self._optimiser.state[weight]}
            tensors |= {f"{name}/{part}": tensor.cpu() for part, tensor in state.items()}
        write_whole(path, safetensors.torch.save(tensors))

    def resume(self, path: Path) -> None:
        """Go on from a checkpoint."""
        try:
            tensors = safetensors.torch.load(path.read_bytes())
            for name, weight in self._factors.items():
                weight.data.copy_(tensors[f"{name}/weight"])
                state = {"step": tensors[f"{name}/step"].clone()}
                for moment in ("exp_avg", "exp_avg_sq"):
                    state[moment] = tensors[f"{name}/{moment}"].to(weight, copy=True)
                self._optimiser.state[weight] = state
            self.losses = tensors["losses"].tolist()
        except (safetensors.SafetensorError, KeyError) as error:
            raise StoreError(f"{path} is damaged. Remove it, and the training starts again.") from error
