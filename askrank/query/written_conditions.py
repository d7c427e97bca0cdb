"""Have a capable writer find a query's conditions, in any language and wording."""

from pydantic import BaseModel, ValidationError

from askrank.inference.context import Context
from askrank.query.conditions import MOST_CONDITIONS, MOST_WORDS, unless_plain
from askrank.tools.protocols import Write, object_schema
from askrank.values.conditions import Condition
from askrank.values.errors import CallError

_TOKENS = 400
_BOUND = {"type": ["integer", "null"]}
_FIELDS = {
    "any_of": {"type": "array", "items": {"type": "string"}},
    "wanted": {"type": "boolean"},
    "at_least": _BOUND,
    "at_most": _BOUND,
}
_CONDITION = {"type": "object", "properties": _FIELDS, "required": list(_FIELDS), "additionalProperties": False}
_SCHEMA = object_schema("conditions", {"type": "array", "items": _CONDITION})


class _Written(BaseModel):
    conditions: list[Condition]


async def written_conditions(text: str, context: Context) -> tuple[Condition, ...] | None:
    """The conditions that the writer lists. None if there is no such writer, or if its reply cannot be used."""
    if not context.settings.writer or len(text.split()) > MOST_WORDS:
        return None
    if not (await context.card("writer")).structured_output:
        return None
    request = Write(context.prompts.fill("conditions", query=text), _TOKENS, schema=_SCHEMA)
    try:
        [reply] = await context.ask("writer", [request])
        written = _Written.model_validate_json(reply.text).conditions
    except (CallError, ValidationError):
        return None
    return unless_plain(written) if len(written) <= MOST_CONDITIONS else None
