"""A LoRA adapter's folder: PEFT's two files, and askrank's own facts in adapter.json.

Version 1 has adapter.safetensors in place of PEFT's files. It is read, and never written.
"""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open

from askrank.values.errors import ModelError
from askrank.values.saving import write_whole
from askrank.values.text import read_text

VERSION = 2
MANIFEST, PEFT_CONFIG, PEFT_WEIGHTS = "adapter.json", "adapter_config.json", "adapter_model.safetensors"
PEFT_PREFIX = "base_model.model."
_VERSION_1_WEIGHTS = "adapter.safetensors"
_MARK = {"producer": "askrank"}


@dataclass(frozen=True)
class Balances:
    """MMI-TVR's lambda and alpha: how much position counts against likeness."""

    temporal: Annotated[float, Field(ge=0, le=1)] = 0.5
    spatial: Annotated[float, Field(ge=0, le=1)] = 0.5


@dataclass(frozen=True)
class Adapter:
    """What askrank knows about an adapter, beside its weights."""

    model: str
    run: str
    """A hash of the examples and options that it was trained with."""
    balances: Balances = field(default_factory=Balances)
    losses: tuple[float, ...] = ()
    """The loss at each step."""
    drift: float = 0.0
    """How far training raised the log-odds of yes. It is taken off, so that the verdict's threshold holds."""
    version: int = VERSION


@dataclass(frozen=True)
class Lora:
    """The content of PEFT's two files."""

    config: dict[str, Any]
    tensors: dict[str, Any]


def read_adapter(folder: Path) -> Adapter:
    """Read an adapter's facts, without its weights."""
    if not (folder / MANIFEST).is_file():
        raise ModelError(f"There is no finished adapter in {folder}. Make or finish one with `askrank tune`.")
    try:
        saved = json.loads(read_text(folder / MANIFEST))
        if saved["version"] > VERSION:
            raise ModelError(f"The adapter in {folder} was written by a newer askrank. Upgrade to use it.")
        return TypeAdapter(Adapter).validate_python(saved)
    except (json.JSONDecodeError, ValidationError, KeyError, TypeError):
        raise ModelError(f"{folder / MANIFEST} is damaged. Make the adapter again with `askrank tune`.") from None


def save_adapter(folder: Path, adapter: Adapter, lora: Lora) -> None:
    """Write the three files. The manifest comes last, so a folder that has one is complete."""
    import safetensors.torch

    write_whole(folder / PEFT_WEIGHTS, safetensors.torch.save(lora.tensors, _MARK))
    write_whole(folder / PEFT_CONFIG, json.dumps(lora.config, indent=1, default=sorted).encode())
    write_whole(folder / MANIFEST, json.dumps(asdict(adapter), indent=1).encode())


def has_own_weights(folder: Path) -> bool:
    """Whether askrank wrote the PEFT adapter in `folder`, and no other tool."""
    try:
        with safe_open(folder / PEFT_WEIGHTS, framework="numpy") as weights:
            return bool(weights.metadata() == _MARK)
    except (OSError, SafetensorError):
        return False


def model_id(name: str) -> str:
    """Name a model so that a folder is the same by whichever path it is reached."""
    return os.path.realpath(name) if os.path.isdir(name) else name


def merge_adapter(network: Any, model_name: str, folder: Path, dtype: Any) -> None:
    """Add the adapter to the language layers' weights, so it costs a query nothing and needs no peft."""
    import torch

    adapter = read_adapter(folder)
    if adapter.model != model_id(model_name):
        raise ModelError(
            f"The adapter in {folder} is for {adapter.model}, not {model_name}. Use that model, or tune this."
        )
    read_updates = _version_1_updates if adapter.version == 1 else _peft_updates
    generator = torch.Generator().manual_seed(0)
    try:
        for layer, update in read_updates(network, folder):
            if layer.weight.is_meta:
                raise ModelError(f"An adapter needs all of {model_name} in memory. Choose a place with room for it.")
            merged = layer.weight.float().cpu() + update
            if dtype.itemsize < 4:
                # Stochastic rounding: most changes are under half a 16-bit step, and would be rounded away.
                step = torch.finfo(dtype).eps * 2.0 ** (merged.frexp().exponent - 1)
                merged += step * (torch.rand(merged.shape, generator=generator) - 0.5) * (merged != 0)
            layer.weight.data.copy_(merged)
    except (OSError, SafetensorError, LookupError, AttributeError, RuntimeError, ValueError, TypeError) as error:
        raise ModelError(f"Cannot use the adapter in {folder}: {error}. Make it again with `askrank tune`.") from error


def _peft_updates(network: Any, folder: Path) -> Iterator[tuple[Any, Any]]:
    """Yield each layer that the adapter changes, with what is to be added to its weight."""
    from safetensors.torch import load_file

    config = json.loads((folder / PEFT_CONFIG).read_bytes())
    tensors = load_file(folder / PEFT_WEIGHTS)
    for path in sorted(config["target_modules"]):
        lora_a = tensors[f"{PEFT_PREFIX}{path}.lora_A.weight"]
        lora_b = tensors[f"{PEFT_PREFIX}{path}.lora_B.weight"]
        yield network.get_submodule(path), config["lora_alpha"] / config["r"] * lora_b @ lora_a


def _version_1_updates(network: Any, folder: Path) -> Iterator[tuple[Any, Any]]:
    """The same for version 1, whose paths start at the decoder and whose factors are scaled already."""
    from safetensors.torch import load_file

    tensors = load_file(folder / _VERSION_1_WEIGHTS)
    for path in sorted({key.rpartition(".")[0] for key in tensors}):
        yield network.get_decoder().get_submodule(path), tensors[f"{path}.up"] @ tensors[f"{path}.down"]
