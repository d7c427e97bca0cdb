"""Look at one candidate, and answer every question about it in one go."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from askrank.inference.context import Context
from askrank.inference.media_input import media_input_of, media_of
from askrank.nodes.drop_uncertain import UNCERTAIN, closed_answer
from askrank.query.parsing import as_sentence
from askrank.tools.protocols import Check, Likelihood, MediaInput, Reply, Request, Write
from askrank.values.errors import CallError, MediaError
from askrank.values.ranking import Evidence
from askrank.values.state import Look, ParsedQuery, Question, Task, Update

LIKELIHOOD, PRIOR = "likelihood", "prior"

Looker: TypeAlias = Callable[[Task, MediaInput, Context], Awaitable[Look]]


async def answer(task: Task, context: Context, look_at: Looker) -> Update:
    """One candidate's failure is its own: the others go on."""
    try:
        look = await look_at(task, await media_input_of(task.item, context.settings, context.cache), context)
    except MediaError as error:
        look = Look(unreadable=str(error))
    except CallError as error:
        look = Look(failed=str(error))
    else:
        names = [Evidence(f"Is this {name}?", UNCERTAIN, phrase=name) for name in task.reading.names]
        look = replace(look, evidence=(*look.evidence, *names))
    return {"looks": {task.key: look}}


async def verify(task: Task, view: MediaInput, context: Context) -> Look:
    """The answers, and how likely the query is as the model's own words for the picture."""
    weighed = task.contender and context.wants(LIKELIHOOD) and (await context.card("model")).likelihood
    captions = likelihoods_for(task.reading, view, context) if weighed else []
    questions = requests_for(task.questions, task.reading, view, context)
    replies = await context.ask("model", [*captions, *questions], view)
    signals = {LIKELIHOOD: _mean(replies[: len(captions)])} if captions else {}
    if captions and task.item.text is not None:
        # Texts differ in how likely they are with no picture at all: short ones would always win.
        signals[PRIOR] = _mean(await context.ask("model", captions))
    return Look(evidence_from(task.questions, replies[len(captions) :]), signals)


def likelihoods_for(reading: ParsedQuery, view: MediaInput, context: Context) -> list[Likelihood]:
    prompts = context.prompts.lines("caption_question" if reading.is_question else "caption", media=media_of(view))
    return [Likelihood(prompt, as_sentence(reading.subject)) for prompt in prompts]


def requests_for(
    questions: Sequence[Question], reading: ParsedQuery, view: MediaInput, context: Context
) -> list[Request]:
    phrases = ", ".join(reading.phrases)
    return [
        Check(question.text)
        if question.closed
        else Write(
            context.prompts.fill("answer", media=media_of(view), phrases=phrases, question=question.text),
            context.settings.answer_tokens,
            one_line=True,
        )
        for question in questions
    ]


def evidence_from(questions: Sequence[Question], replies: Sequence[Reply]) -> tuple[Evidence, ...]:
    closed = [reply for question, reply in zip(questions, replies, strict=True) if question.closed]
    if closed and all(reply.value is None for reply in closed):
        raise CallError(f"The model answered {closed[0].text!r} and not yes or no. Check the prompts, or the model.")
    return tuple(
        Evidence(q.text, closed_answer(reply.value), phrase=q.phrase, log_odds=reply.value or 0.0)
        if q.closed
        else Evidence(q.text, reply.text, phrase=q.phrase)
        for q, reply in zip(questions, replies, strict=True)
    )


def _mean(replies: Sequence[Reply]) -> float:
    return sum(reply.value or 0.0 for reply in replies) / len(replies)
