"""A LoRA adapter's folder: adapter.json, and each changed layer's two factors in adapter.safetensors."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from askrank.values.errors import ModelError
from askrank.values.saving import write_whole
from askrank.values.text import read_text

VERSION = 1
MANIFEST, FACTORS = "adapter.json", "adapter.safetensors"


@dataclass(frozen=True)
class Balances:
    """MMI-TVR's lambda and alpha: how much position counts against likeness."""

    temporal: Annotated[float, Field(ge=0, le=1)] = 0.5
    spatial: Annotated[float, Field(ge=0, le=1)] = 0.5


@dataclass(frozen=True)
class Adapter:
    model: str
    run: str
    """A hash of the examples and options that it was trained with."""
    balances: Balances = field(default_factory=Balances)
    losses: tuple[float, ...] = ()
    """Of each step."""
    drift: float = 0.0
    """How far training raised the log-odds of yes. It is taken off again, so that the verdict's threshold holds."""


def read_adapter(folder: Path) -> Adapter:
    if not (folder / MANIFEST).is_file():
        raise ModelError(f"There is no finished adapter in {folder}. Make or finish one with `askrank tune`.")
    try:
        saved = json.loads(read_text(folder / MANIFEST))
        if saved["version"] > VERSION:
            raise ModelError(f"The adapter in {folder} was written by a newer askrank. Upgrade to use it.")
        return TypeAdapter(Adapter).validate_python(saved)
    except (json.JSONDecodeError, ValidationError, KeyError, TypeError):
        raise ModelError(f"{folder / MANIFEST} is damaged. Make the adapter again with `askrank tune`.") from None


def save_adapter(folder: Path, adapter: Adapter, factors: bytes) -> None:
    """The manifest comes last, so a folder that has one is complete."""
    write_whole(folder / FACTORS, factors)
    write_whole(folder / MANIFEST, json.dumps({"version": VERSION} | asdict(adapter), indent=1).encode())


def model_id(name: str) -> str:
    """A folder is the same model by whichever path it is named."""
    return os.path.realpath(name) if os.path.isdir(name) else name


def merge_adapter(network: Any, model_name: str, folder: Path, dtype: Any) -> None:
    """Add the adapter to the language layers' weights, so that it costs nothing a query, and needs no peft."""
    import safetensors.torch
    import torch

    if (trained := read_adapter(folder).model) != model_id(model_name):
        raise ModelError(f"The adapter in {folder} is for {trained}, not {model_name}. Use that model, or tune this.")
    dice = torch.Generator().manual_seed(0)
    try:
        factors = safetensors.torch.load_file(folder / FACTORS)
        for name in sorted({key.rpartition(".")[0] for key in factors}):
            weight = network.get_decoder().get_submodule(name).weight
            if weight.is_meta:
                raise ModelError(f"An adapter needs all of {model_name} in memory. Choose a place with room for it.")
            merged = weight.float().cpu() + factors[f"{name}.up"] @ factors[f"{name}.down"]
            if dtype.itemsize < 4:
                # Most changes are under half a 16-bit step, and rounding to the nearest would undo them.
                step = torch.finfo(dtype).eps * 2.0 ** (merged.frexp().exponent - 1)
                merged += step * (torch.rand(merged.shape, generator=dice) - 0.5) * (merged != 0)
            weight.data.copy_(merged)
    except (OSError, safetensors.SafetensorError, KeyError, AttributeError, RuntimeError) as error:
        raise ModelError(f"Cannot use {folder / FACTORS}: {error}. Make it again with `askrank tune`.") from error
