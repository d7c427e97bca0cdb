"""The look: a candidate's skeleton, set beside the text's, and the model's judgement of the two."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace

from askrank.inference.context import Context
from askrank.inference.media_input import media_of
from askrank.nodes.answer import evidence_from
from askrank.nodes.drop_uncertain import UNCERTAIN, closed_answer, is_uncertain
from askrank.nodes.kept import in_turn
from askrank.query.parsing import mid_sentence
from askrank.recipes.mmi.features import detections
from askrank.recipes.mmi.terms import shared_terms, terms_of
from askrank.tools.protocols import Check, MediaInput, Write
from askrank.values.ranking import Evidence, Skeletons
from askrank.values.state import Look, Task

INDUCTION = "induction"

_TERMS_READ = 24


async def induce(task: Task, view: MediaInput, context: Context) -> Look:
    """The model reads both skeletons with the frames, and judges the match."""
    reading, closed = task.reading, [question for question in task.questions if question.closed]
    media = await media_skeleton([q.text for q in task.questions if not q.closed], view, context)
    text = reading.skeleton
    if context.wants("textual"):
        text = (Evidence("Answer terms", ", ".join(reading.phrases) or reading.subject), *text)
    checks = [Check(question.text) for question in closed]
    if judged := task.contender and context.wants(INDUCTION) and bool(text or media):
        sides = {"asked": _brief(text), "seen": _brief(media), "query": mid_sentence(reading.subject)}
        checks.append(Check(context.prompts.fill(INDUCTION, media=media_of(view), **sides)))
    replies = await context.ask("model", checks, view) if checks else []

    shared = shared_terms([reading.subject, *said(text)], said(media))
    evidence = evidence_from(closed, replies[: len(closed)])
    look = Look((*evidence, *media), skeletons=Skeletons(text, media, tuple(shared)))
    if not judged:
        return look
    # It carries no log-odds of its own, which would count towards the verdict.
    judgement = Evidence("Do the two skeletons match?", closed_answer(replies[-1].value))
    value = 0.0 if judgement.answer == UNCERTAIN else replies[-1].value or 0.0
    return replace(look, evidence=(*evidence, judgement, *media), signals={INDUCTION: value})


async def media_skeleton(questions: Sequence[str], view: MediaInput, context: Context) -> tuple[Evidence, ...]:
    """A caption, the detected objects and the answers. No query comes into it, so it is made once and kept."""
    if not context.wants("visual"):
        return ()
    caption = context.prompts.lines("caption", media=media_of(view))[0]
    prompts = [caption, *(context.prompts.fill("visual_answer", question=question) for question in questions)]
    requests = [Write(prompt, context.settings.answer_tokens, one_line=True) for prompt in prompts]
    async with in_turn(view.digest):
        replies, regions = await asyncio.gather(context.ask("model", requests, view), detections(view, context))
    first, *rest = (
        Evidence(question, reply.text, is_uncertain(reply.text))
        for question, reply in zip([caption, *questions], replies, strict=True)
    )
    objects = ", ".join(dict.fromkeys(region.label for region in regions))
    return (first, *([Evidence("Detected objects", objects)] if objects else []), *rest)


def said(skeleton: Iterable[Evidence]) -> list[str]:
    """The answers that count."""
    return [evidence.answer for evidence in skeleton if not evidence.uncertain]


def _brief(skeleton: Iterable[Evidence]) -> str:
    """The answers repeat each other, and every token is paid for with each pair."""
    return " ".join(terms_of(said(skeleton))[:_TERMS_READ]) or "nothing noted"
