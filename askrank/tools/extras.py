"""Loading a model through a library that is one of askrank's extras."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from askrank.values.errors import AskRankError, ModelError


def import_extra(module: str, extra: str, model: str) -> Any:
    """Import a module, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ModelError(
            f'{model} needs {module} ({error}). In the askrank folder, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Turn any error into a ModelError, since these libraries raise whatever their dependencies do."""
    try:
        yield
    except AskRankError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise ModelError(f"Cannot load {model}: {reason} Check the name, and that its weights are there.") from error


def one_device(device: str | None) -> str:
    """Choose a device for a library that takes no device map: "auto" is the first accelerator."""
    from askrank.tools.hf.loading import placement

    return placement(None if device == "auto" else device, "auto").device
