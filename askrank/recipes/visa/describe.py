"""VISA's look: a general description, made once for each picture or video, and answers in full sentences."""

import asyncio

from askrank.inference.context import Context
from askrank.questions.asking import evidence_from, requests_for
from askrank.tools.protocols import MediaInput, Write
from askrank.values.candidate import Kind
from askrank.values.state import Look, Task


async def describe_and_answer(task: Task, media: MediaInput, context: Context) -> Look:
    """Have the describer describe the candidate, while the model answers the questions."""
    description, replies = await asyncio.gather(
        describe(media, task.candidate.kind, context),
        context.ask("model", requests_for(task, context), media),
    )
    return Look(evidence_from(task.questions, replies), description=description)


async def describe(media: MediaInput, kind: Kind | None, context: Context) -> str:
    """The general description. It does not depend on the query, so after the first time it comes from the cache."""
    if not context.wants("description"):
        return ""
    request = Write(context.prompts.fill("describe", media=kind), context.settings.description_tokens)
    [reply] = await context.ask("video_describer" if kind == "video" else "describer", [request], media)
    return reply.text
