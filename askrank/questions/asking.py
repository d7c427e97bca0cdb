"""Put questions to the model, and read its replies as evidence."""

from collections.abc import Sequence

from askrank.inference.context import Context
from askrank.scoring.answers import closed_answer
from askrank.tools.protocols import Check, Reply, Request, Write
from askrank.values.errors import CallError
from askrank.values.ranking import Evidence
from askrank.values.state import Question, Task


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
    return tuple(
        closed_evidence(question, reply.value)
        if question.closed
        else Evidence(question.text, reply.text, phrase=question.phrase)
        for question, reply in zip(questions, replies, strict=True)
    )


def closed_evidence(question: Question, log_odds: float | None) -> Evidence:
    """The answer to a closed question, with the question's part in the query."""
    return Evidence(
        question.text,
        closed_answer(log_odds),
        phrase=question.phrase,
        log_odds=log_odds or 0.0,
        wanted=question.wanted,
        condition=question.condition,
        is_preference=question.is_preference,
    )
