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
from askrank.tools.hf.loading import placement
from askrank.tools.hf.model import TransformersModel
from askrank.tools.hf.packed import Opening, can_pack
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
    opening: Opening
    check: Check
    caption: Likelihood
    lead: float
    """Its score before the model has looked."""


class Trainer:
    """Every method blocks, and belongs on the models' thread. Nothing in a step is random."""

    def __init__(self, name: str, settings: Settings) -> None:
        peft, place = import_extra("peft", "tune", "Tuning"), settings.places.get("model")
        # int8 has no gradients, and float16's underflow.
        precision = "bfloat16" if placement(place, settings.precision).dtype == torch.bfloat16 else "float32"
        model = TransformersModel(name, settings.model_copy(update={"precision": precision}), place)
        if not can_pack(model.network.config):
            raise ModelError(f"{name} cannot be tuned. Choose a SmolVLM2, Qwen-VL or LLaVA model.")
        self._packed = model.packed
        decoder = self._packed.decoder
        last = decoder.layers[-math.ceil(len(decoder.layers) * _LAYERS) :]
        linear = {module for module in last.modules() if isinstance(module, torch.nn.Linear)}
        targets = [path for path, module in decoder.named_modules() if module in linear]
        with torch.random.fork_rng([]):
            torch.manual_seed(0)
            config = peft.LoraConfig(r=_RANK, lora_alpha=_RANK * _SCALE, target_modules=targets)
            peft.inject_adapter_in_model(config, decoder)
        self._factors: dict[str, Any] = {}
        for path in targets:
            layer = decoder.get_submodule(path)
            self._factors[f"{path}.down"] = layer.lora_A["default"].float().weight
            self._factors[f"{path}.up"] = layer.lora_B["default"].float().weight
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
        """Listwise cross-entropy, and the answer terms' cross-entropy a token."""
        right, *wrong = contenders
        values = [self.read(right.opening, [right.check, right.caption, terms])]
        values += [self.read(c.opening, [c.check, c.caption]) for c in wrong]
        scores = [c.lead + _SIGNAL_WEIGHT * (own[0] + own[1].sum()) for c, own in zip(contenders, values, strict=True)]
        return -torch.stack(scores).log_softmax(0)[0], -values[0][2].mean()

    @torch.no_grad()
    def level(self, contenders: Sequence[Contender]) -> float:
        """Their mean log-odds. The retrieval loss sees only differences, so it leaves this free to wander."""
        return statistics.fmean(self.read(c.opening, [c.check])[0].item() for c in contenders)

    def read(self, opening: Opening, requests: Sequence[Check | Likelihood]) -> list[Tensor]:
        """With gradients: a check's log-odds, or the log-probability of each of a text's tokens."""
        packed, chat = self._packed, self._packed.chat
        # The keys that an earlier pass left in the prefix came from other weights.
        tree = Tree(opening.prefix and replace(opening.prefix, memory=None))
        wanted = [next(packed.reader(tree, opening, request)[1]) for request in requests]
        packed.forward([tree])
        rows = packed.logits([tree.hidden[node] for nodes in wanted for node in nodes]).log_softmax(-1)
        values = []
        for request, nodes, own in zip(requests, wanted, rows.split([len(n) for n in wanted]), strict=True):
            if isinstance(request, Check):
                yes, no = (own[0, ids].logsumexp(0) for ids in chat.yes_and_no)
                values.append(yes - no)
            else:
                last = chat.encode(chat.reply(opening.after, request.text))[-1]  # it is read, and so is in no tree
                values.append(own[range(len(nodes)), [*(tree.tokens[node] for node in nodes[1:]), last]])
        return values

    def factors(self) -> bytes:
        """What `merge_adapter` reads."""
        scaled = {name: w.detach().cpu() * (_SCALE if name.endswith(".up") else 1) for name, w in self._factors.items()}
        return safetensors.torch.save(scaled)

    def save(self, path: Path) -> None:
        """All that the next step depends on."""
        tensors = {"losses": torch.tensor(self.losses, dtype=torch.float64)}
        for name, weight in self._factors.items():
            state = {"weight": weight.detach(), **self._optimiser.state[weight]}
            tensors |= {f"{name}/{part}": tensor.cpu() for part, tensor in state.items()}
        write_whole(path, safetensors.torch.save(tensors))

    def resume(self, path: Path) -> None:
        try:
            tensors = safetensors.torch.load(path.read_bytes())
            for name, weight in self._factors.items():
                weight.data.copy_(tensors[f"{name}/weight"])
                moments = {part: tensors[f"{name}/{part}"].to(weight, copy=True) for part in ("exp_avg", "exp_avg_sq")}
                self._optimiser.state[weight] = moments | {"step": tensors[f"{name}/step"].clone()}
            self.losses = tensors["losses"].tolist()
        except (safetensors.SafetensorError, KeyError) as error:
            raise StoreError(f"{path} is damaged. Remove it, and the training starts again.") from error
