"""Look at one candidate, and answer every question about it in one go."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from askrank.inference.context import Context
from askrank.scoring.answers import UNCERTAIN, closed_answer
from askrank.tools.protocols import Check, MediaInput, Reply, Request, Write
from askrank.values.errors import CallError, MediaError
from askrank.values.ranking import Evidence
from askrank.values.state import Look, Question, Task, Update

Looker: TypeAlias = Callable[[Task, MediaInput, Context], Awaitable[Look]]
"""A recipe's way of looking at one candidate."""


async def answer(task: Task, context: Context, look_at: Looker) -> Update:
    """Look at the candidate in the recipe's way. If that fails, the other candidates go on."""
    try:
        look = await look_at(task, await context.media_input(task.candidate), context)
    except MediaError as error:
        look = Look(unreadable=str(error))
    except CallError as error:
        look = Look(failed=str(error))
    else:
        names = [Evidence(f"Is this {name}?", UNCERTAIN, phrase=name) for name in task.query.names]
        look = replace(look, evidence=(*look.evidence, *names))
    return {"looks": {task.key: look}}


def requests_for(task: Task, context: Context) -> list[Request]:
    """A request to the model for each of the task's questions."""
    requests: list[Request] = []
    for question in task.questions:
        if question.closed:
            requests.append(Check(question.text))
        else:
            phrases = ", ".join(task.query.phrases)
            prompt = context.prompts.fill("answer", media=task.candidate.kind, phrases=phrases, question=question.text)
            requests.append(Write(prompt, context.settings.answer_tokens, one_line=True))
    return requests


def evidence_from(questions: Sequence[Question], replies: Sequence[Reply]) -> tuple[Evidence, ...]:
    """Pair each question with its answer. Raises CallError if no closed one got a yes or a no."""
    closed = [reply for question, reply in zip(questions, replies, strict=True) if question.closed]
    if closed and all(reply.value is None for reply in closed):
        raise CallError(f"The model answered {closed[0].text!r} and not yes or no. Check the prompts, or the model.")
    return tuple(map(_evidence, questions, replies))


def _evidence(question: Question, reply: Reply) -> Evidence:
    if question.closed:
        return Evidence(question.text, closed_answer(reply.value), phrase=question.phrase, log_odds=reply.value or 0.0)
    return Evidence(question.text, reply.text, phrase=question.phrase)
