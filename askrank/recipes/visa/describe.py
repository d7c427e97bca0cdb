"""VISA's look: a general description, made once for each item, and answers in full sentences."""

import asyncio

from askrank.inference.context import Context
from askrank.inference.media_input import media_of
from askrank.nodes.answer import evidence_from, requests_for
from askrank.tools.protocols import MediaInput, Write
from askrank.values.state import Look, Task


async def describe_and_answer(task: Task, view: MediaInput, context: Context) -> Look:
    requests = requests_for(task.questions, task.reading, view, context)
    description, replies = await asyncio.gather(describe(view, context), context.ask("model", requests, view))
    return Look(evidence_from(task.questions, replies), description=description)


async def describe(view: MediaInput, context: Context) -> str:
    """It does not depend on the query, so after the first time it comes from the cache."""
    if not context.wants("description"):
        return ""
    request = Write(context.prompts.fill("describe", media=media_of(view)), context.settings.description_tokens)
    [reply] = await context.ask("video_describer" if view.times else "describer", [request], view)
    return reply.text
