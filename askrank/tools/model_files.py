"""Read a model's small files, from its folder or from the hub."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from askrank.tools.extras import loading
from askrank.values.text import read_text


def model_json(model: str, name: str) -> Any:
    """Read one of a model's JSON files. It is empty if the model has no such file."""
    path = model_file(model, name)
    with loading(model):
        return json.loads(read_text(path)) if path else {}


def model_file(model: str, name: str) -> Path | None:
    """Find one of a model's files, and download it on first use. None if the model has no such file."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError

    if Path(model).is_dir():
        return Path(model, name) if Path(model, name).is_file() else None
    with loading(model), suppress(EntryNotFoundError):
        # The hub's cache also knows of files that a model lacks, so that only a first use needs the network.
        found = try_to_load_from_cache(model, name) or hf_hub_download(model, name)
        return Path(found) if isinstance(found, str) else None
    return None
