"""Mark the answers that count for nothing, and turn the other closed answers into signals."""

from askrank.inference.context import Context
from askrank.scoring.answers import refuse_if_all_failed, with_answer_signals
from askrank.values.state import State, Update


async def drop_uncertain(state: State, context: Context) -> Update:
    """Leave the Uncertain answers out of the signals. They stay in the evidence, marked."""
    # A single failure may be its candidate's own, which another round will tell.
    refuse_if_all_failed(state, at_least=2)
    looks = {key: with_answer_signals(look) for key, (_, look) in state.seen().items()}
    dropped = [
        {"id": state.candidates[int(key)].id, "question": evidence.question, "answer": evidence.answer}
        for key, look in looks.items()
        for evidence in look.evidence
        if evidence.uncertain
    ]
    return {"looks": looks, "dropped": dropped}
