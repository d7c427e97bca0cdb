"""Loading a model through a library that is one of askrank's extras."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from askrank.values.errors import AskRankError, ModelError


def import_extra(module: str, extra: str, model: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ModelError(
            f'{model} needs {module} ({error}). In the askrank folder, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def loading(model: str) -> Iterator[None]:
    """These libraries raise whatever their own dependencies do."""
    try:
        yield
    except AskRankError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise ModelError(f"Cannot load {model}: {reason} Check the name, and that its weights are there.") from error


def one_device(place: str | None) -> str:
    """They take no device map, so "auto" is the first accelerator."""
    from askrank.tools.hf.loading import placement

    return placement(None if place == "auto" else place, "auto").device
