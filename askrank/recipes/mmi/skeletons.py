"""The look: a candidate's skeleton, set beside the text's, and the model's judgement of the two."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import replace

from askrank.inference.context import Context
from askrank.query.parsing import mid_sentence
from askrank.questions.asking import evidence_from
from askrank.recipes.mmi.features import detections
from askrank.recipes.mmi.terms import shared_terms, terms_of
from askrank.scoring.answers import UNCERTAIN, closed_answer, is_uncertain
from askrank.tools.protocols import Check, MediaInput, Write
from askrank.values.candidate import Kind
from askrank.values.plain import to_json
from askrank.values.ranking import Evidence, Skeletons
from askrank.values.state import Look, Task

INDUCTION = "induction"

_TERMS_READ = 24


async def induce(task: Task, media: MediaInput, context: Context) -> Look:
    """Make the candidate's skeleton, and have the model read both skeletons with the frames and judge the match."""
    query, kind = task.query, task.candidate.kind
    closed = [question for question in task.questions if question.closed]
    visual = [question.text for question in task.questions if not question.closed]
    seen = await media_skeleton(visual, media, kind, context)
    asked = query.answers
    if context.wants("textual"):
        asked = (Evidence("Answer terms", ", ".join(query.phrases) or query.subject), *asked)

    checks = [Check(question.text) for question in closed]
    is_judged = task.is_contender and context.wants(INDUCTION) and bool(asked or seen)
    if is_judged:
        sides = {"asked": _brief(asked), "seen": _brief(seen), "query": mid_sentence(query.subject)}
        checks.append(Check(context.prompts.fill(INDUCTION, media=kind, **sides)))
    replies = await context.ask("model", checks, media) if checks else []

    shared = shared_terms([query.subject, *said(asked)], said(seen))
    evidence = evidence_from(closed, replies[: len(closed)])
    look = Look((*evidence, *seen), details={"skeletons": to_json(Skeletons(asked, seen, tuple(shared)))})
    if not is_judged:
        return look
    # It carries no log-odds of its own, which would count towards the verdict.
    judgement = Evidence("Do the two skeletons match?", closed_answer(replies[-1].value))
    value = 0.0 if judgement.answer == UNCERTAIN else replies[-1].value or 0.0
    return replace(look, evidence=(*evidence, judgement, *seen), signals={INDUCTION: value})


async def media_skeleton(
    questions: Sequence[str], media: MediaInput, kind: Kind | None, context: Context
) -> tuple[Evidence, ...]:
    """A caption, the detected objects and the answers. No query comes into it, so it is made once and kept."""
    if not context.wants("visual"):
        return ()
    caption = context.prompts.lines("caption", media=kind)[0]
    prompts = [caption, *(context.prompts.fill("visual_answer", question=question) for question in questions)]
    requests = [Write(prompt, context.settings.answer_tokens, one_line=True) for prompt in prompts]
    replies, regions = await asyncio.gather(context.ask("model", requests, media), detections(media, context))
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
