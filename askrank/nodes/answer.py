"""Look at one candidate, and answer every question about it in one go."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeAlias

from askrank.inference.context import Context
from askrank.questions.counting import counted, detected, is_counted
from askrank.scoring.answers import UNCERTAIN
from askrank.tools.protocols import MediaInput
from askrank.values.errors import CallError, MediaError
from askrank.values.ranking import Evidence
from askrank.values.state import Look, Task, Update

Looker: TypeAlias = Callable[[Task, MediaInput, Context], Awaitable[Look]]
"""A recipe's way of looking at one candidate."""


async def answer(task: Task, context: Context, look_at: Looker) -> Update:
    """Look at the candidate in the recipe's way. If that fails, the other candidates go on."""
    try:
        look = await _look(task, look_at, context)
    except MediaError as error:
        look = Look(unreadable=str(error))
    except CallError as error:
        look = Look(failed=str(error))
    return {"looks": {task.key: look}}


async def _look(task: Task, look_at: Looker, context: Context) -> Look:
    media = await context.media_input(task.candidate)
    to_count = [question for question in task.questions if await is_counted(question, task, context)]
    to_ask = [question for question in task.questions if question not in to_count]
    look, counts, detections = await asyncio.gather(
        look_at(task.model_copy(update={"questions": to_ask}), media, context),
        asyncio.gather(*(counted(question, task, media, context) for question in to_count)),
        detected(task, media, context),
    )
    names = [Evidence(f"Is this {name}?", UNCERTAIN, phrase=name) for name in task.query.names]
    return replace(look, evidence=(*look.evidence, *counts, *detections, *names))
