"""The last step: weigh the signals, reorder the contenders, and give each result its verdict."""

from dataclasses import replace

from askrank.inference.context import Context
from askrank.inference.retriever import refuse_if_none_readable
from askrank.scoring.ranking import results_of, weigh
from askrank.scoring.verdict import doubts
from askrank.values.candidate import CandidateRef, Skipped
from askrank.values.ranking import Ranking
from askrank.values.state import FullState, Update


async def fuse(state: FullState, context: Context) -> Update:
    """Make the ranking."""
    settings = context.settings
    looked_at = [(state.candidates[int(key)].id, state.looks[key]) for key in sorted(state.looks, key=int)]
    unreadable = [Skipped(id, look.unreadable) for id, look in looked_at if look.unreadable]
    candidates = [*state.candidates, *(CandidateRef(**fields) for fields in state.rest)]
    refuse_if_none_readable(len(candidates) - len(unreadable), unreadable)

    weighed = weigh(candidates, state, settings)
    results = results_of(candidates, weighed, state, settings)
    verdicts = {result.match for result in results if result.evidence or result.failed}
    found = True if True in verdicts else False if verdicts == {False} or not results else None
    notes = list(state.notes)
    if found is False:
        # The best of a bad lot must not pass for a good result.
        results = [replace(result, score=result.score / 2) for result in results]
        notes += doubts(results)
    if found is False and state.incomplete:
        found = None
        notes.append(state.incomplete)
    if settings.only_matches:
        matches = (result for result in results if result.match)
        results = [replace(result, rank=rank) for rank, result in enumerate(matches, 1)]

    ranking = Ranking(
        query=state.label,
        results=tuple(results[: context.limit]),
        skipped=(*state.skipped, *unreadable),
        failed=tuple(Skipped(id, look.failed) for id, look in looked_at if look.failed),
        looks=len(state.looks),
        found=found,
        weights=weighed.weights,
        models=state.models,
        notes=tuple(notes),
    )
    return {"ranking": ranking}
