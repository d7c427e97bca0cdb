"""Ask about the key phrases for results that rose to the top after a look at the whole query alone."""

import asyncio
from dataclasses import replace

from askrank.inference.context import Context
from askrank.questions.asking import evidence_from, requests_for
from askrank.scoring.answers import with_answer_signals
from askrank.scoring.ranking import rank
from askrank.values.errors import CallError, MediaError
from askrank.values.state import Look, State, Update


async def explain(state: State, context: Context) -> Update:
    """Complete the evidence of the first `explain` results. These answers have no weight, so the order stays."""
    counts, seen = state.plan.counts, state.seen()
    top = rank(state.candidates, state, context.settings).indices[: counts.explained]
    risen = [index for index in top if index >= counts.detailed and str(index) in seen]
    notes = list(state.notes)
    looks = await asyncio.gather(*(_with_phrases(index, state, notes, context) for index in risen))
    return {"looks": dict(zip(map(str, risen), looks, strict=True)), "notes": notes}


async def _with_phrases(index: int, state: State, notes: list[str], context: Context) -> Look:
    look, task = state.looks[str(index)], state.task(index)
    num_asked = len(task.questions)
    task.questions = [question for question in state.questions_for(task.candidate) if question not in task.questions]
    try:
        replies = await context.ask("model", requests_for(task, context), await context.media_input(task.candidate))
        evidence = evidence_from(task.questions, replies)
    except (CallError, MediaError) as error:
        notes.append(f"{task.candidate.id} could not be asked about the key phrases: {error}")
        return look
    completed = (*look.evidence[:num_asked], *evidence, *look.evidence[num_asked:])
    return with_answer_signals(replace(look, evidence=completed))
