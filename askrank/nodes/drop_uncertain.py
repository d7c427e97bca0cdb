"""Mark the answers that count for nothing, and turn the other closed answers into signals."""

from askrank.inference.context import Context
from askrank.scoring.answers import with_answer_signals
from askrank.values.errors import ModelError
from askrank.values.state import State, Update


async def drop_uncertain(state: State, context: Context) -> Update:
    """Leave the Uncertain answers out of the signals. They stay in the evidence, marked."""
    failures = [look.failed for look in state.looks.values() if look.failed]
    if failures and not state.seen():
        raise ModelError(f"Every call to the model failed, so nothing was reranked. {failures[0]}")
    looks = {key: with_answer_signals(look) for key, (_, look) in state.seen().items()}
    dropped = [
        {"id": state.candidates[int(key)].id, "question": evidence.question, "answer": evidence.answer}
        for key, look in looks.items()
        for evidence in look.evidence
        if evidence.uncertain
    ]
    return {"looks": looks, "dropped": dropped}
