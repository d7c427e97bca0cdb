"""Values as plain JSON."""

from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel

_SCALARS = {str, int, float, bool, type(None)}


def to_json(value: Any) -> Any:
    """Convert to dicts, lists and scalars, which any checkpointer can hold."""
    if isinstance(value, float):
        return float(value)  # numpy's are a subclass
    if isinstance(value, list | tuple):
        return [to_json(part) for part in value]
    if is_dataclass(value) or isinstance(value, BaseModel):
        value = vars(value)
    if isinstance(value, dict):
        return {key: part if type(part) in _SCALARS else to_json(part) for key, part in value.items()}
    return value
