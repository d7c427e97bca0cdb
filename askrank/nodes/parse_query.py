"""The first step: check the query, and work out what it asks for."""

from askrank.inference.context import Context
from askrank.query.parsing import parse
from askrank.values.state import State, Update


async def parse_query(state: State, context: Context) -> Update:
    """Parse the query, or if it is a picture or a video, each of the candidates' texts. No later step parses."""
    texts = [state.query] if isinstance(state.query, str) else [candidate.text for candidate in state.candidates]
    parsed = {text: parse(text) for text in texts}

    # A checkpointed thread still holds its last run.
    emptied = {"questions": [], "dropped": [], "looks": {"__overwrite__": {}}, "models": {"__overwrite__": {}}}
    return {"parsed": parsed, **emptied}
