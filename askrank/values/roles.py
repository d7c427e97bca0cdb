"""The roles that models play. A setting that names a model is annotated with its `Role`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Role:
    kind: str
    """The kind of back end that plays it: a key of `askrank.tools.registry.BACKENDS`."""
    stand_in: str | None = None
    """The role whose model it uses when it has none of its own."""
    is_rarely_needed: bool = False
    """Such a model is not loaded ahead of time."""


def naming_role(role: str, roles: Mapping[str, Role], settings: Mapping[str, Any]) -> str:
    """The role whose setting names the model that plays `role`."""
    stand_in = roles[role].stand_in
    return naming_role(stand_in, roles, settings) if stand_in and not settings[role] else role
