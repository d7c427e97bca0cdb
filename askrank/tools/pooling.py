"""What a sentence embedder's own files say about how its tokens are pooled."""

import json
from pathlib import Path
from typing import Any

from askrank.tools.extras import loading
from askrank.values.errors import ModelError
from askrank.values.text import read_text

_POOLINGS = {"cls": "pooling_mode_cls_token", "mean": "pooling_mode_mean_tokens", "lasttoken": "pooling_mode_lasttoken"}


def pooling_of(model: str) -> str:
    """One of cls, mean and lasttoken. A wrong guess would give scores that look fine and mean nothing."""
    pooling = model_json(model, "1_Pooling/config.json")
    modes = [mode for mode, key in _POOLINGS.items() if pooling.get(key) or pooling.get("pooling_mode") == mode]
    if len(modes) != 1 or any(module["type"].endswith("Dense") for module in model_json(model, "modules.json")):
        raise ModelError(
            f"{model} is no reranker, and its files do not describe an embedder with CLS, mean or last-token pooling "
            "and no further layer. Choose another model."
        )
    return modes[0]


def model_json(model: str, name: str) -> Any:
    """Empty if the model has no such file."""
    return json.loads(read_text(path)) if (path := model_file(model, name)) else {}


def model_file(model: str, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache
    from transformers.utils import cached_file

    with loading(model):
        # The hub's cache also knows of files that a model lacks, so that only a first use needs the network.
        known = None if Path(model).is_dir() else try_to_load_from_cache(model, name)
        found = known or cached_file(model, name, _raise_exceptions_for_missing_entries=False)
    return Path(found) if isinstance(found, str) else None
