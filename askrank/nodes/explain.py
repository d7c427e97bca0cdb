"""Ask about the key phrases for results that rose to the top after a look at the whole query alone."""

import asyncio
from dataclasses import replace

from askrank.inference.context import Context
from askrank.inference.media_input import media_input_of
from askrank.nodes.answer import evidence_from, requests_for
from askrank.nodes.drop_uncertain import with_answer_signals
from askrank.nodes.fuse import weigh
from askrank.values.errors import CallError, MediaError
from askrank.values.state import Look, State, Update


async def explain(state: State, context: Context) -> Update:
    """Complete the evidence of the first `explain` results. These answers have no weight, so the order stays."""
    top = weigh(state, context.settings).order[: state.plan.explained]
    seen = state.seen()
    risen = [index for index in top if index >= state.plan.detailed and str(index) in seen]
    notes = list(state.notes)
    looks = await asyncio.gather(*(_with_phrases(index, state, notes, context) for index in risen))
    return {"looks": dict(zip(map(str, risen), looks, strict=True)), "notes": notes}


async def _with_phrases(index: int, state: State, notes: list[str], context: Context) -> Look:
    look, task = state.looks[str(index)], state.task(index)
    questions = [question for question in state.questions_for(task.item) if question not in task.questions]
    try:
        view = await media_input_of(task.item, context.settings, context.cache)
        replies = await context.ask("model", requests_for(questions, task.reading, view, context), view)
        evidence = evidence_from(questions, replies)
    except (CallError, MediaError) as error:
        notes.append(f"{task.item.id} could not be asked about the key phrases: {error}")
        return look
    asked = len(task.questions)
    return with_answer_signals(replace(look, evidence=(*look.evidence[:asked], *evidence, *look.evidence[asked:])))
