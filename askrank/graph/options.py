"""One call's options: checked once, then carried in the state as plain values."""

from typing import Any

from askrank.graph.recipes import Recipe
from askrank.inference.context import Context
from askrank.prompts.loader import read_overrides
from askrank.values.errors import InputError


def checked_options(given: dict[str, Any], recipe: Recipe, context: Context) -> dict[str, Any]:
    """`limit`, `prompts` as texts by name, and per-call settings. Checking the outcome again changes nothing."""
    own = dict(given)
    limit, prompts = own.pop("limit", None), own.pop("prompts", None)
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        raise InputError(f"The number of results must be a whole number of 1 or more, not {limit!r}.")
    settings = context.settings.for_call(own)
    context.weights.check(settings)
    if unknown := settings.without - set(recipe.parts):
        parts = ", ".join(recipe.parts)
        raise InputError(f"The {recipe.name} recipe has no part {min(unknown)!r}. Its parts are: {parts}.")
    plain = settings.model_dump(mode="json", include=set(own))
    return plain | {"limit": limit, "prompts": read_overrides(prompts) if prompts else {}}
