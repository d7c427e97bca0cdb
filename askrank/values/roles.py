"""The roles that models play."""

from collections.abc import Mapping
from typing import Any

ROLES = {
    "model": "model",
    "encoder": "encoder",
    "scorer": "scorer",
    "embedder": "embedder",
    "detector": "detector",
    "writer": "model",
    "describer": "model",
    "video_describer": "model",
}
"""By role, the kind of back end that plays it."""

STANDS_IN = {"writer": "model", "describer": "model", "video_describer": "describer"}
"""By role, the one whose model it uses when it has none of its own."""


def naming_role(role: str, settings: Mapping[str, Any]) -> str:
    """The role whose setting names the model that plays `role`."""
    while not settings[role] and role in STANDS_IN:
        role = STANDS_IN[role]
    return role
