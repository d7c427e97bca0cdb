"""Answer a condition's question by counting: from the model's digits, and from the detector's objects."""

import math
from collections.abc import Sequence
from dataclasses import replace

from askrank.inference.context import Context
from askrank.inference.detection import count_chances, detector_labels
from askrank.query.grammar import is_noun_phrase
from askrank.query.labels import label_for
from askrank.questions.asking import closed_evidence
from askrank.tools.protocols import Likelihood, MediaInput
from askrank.values.conditions import Condition
from askrank.values.ranking import Evidence
from askrank.values.settings import DEFAULT_MODEL
from askrank.values.state import Question, Task

_DIGITS = range(10)
_LEAST_CHANCE = 1e-3


async def is_counted(question: Question, task: Task, context: Context) -> bool:
    """Whether the model is asked "How many?" in this question's place. A small one says yes to almost any number."""
    condition = _condition_of(question, task)
    if not condition or not condition.is_count or len(condition.any_of) > 1:
        return False
    # "1" is also how 10 to 19 begin, so only bounds of one digit can be told.
    has_one_digit = max(condition.at_least or 0, condition.at_most or 0) < _DIGITS[-1]
    return has_one_digit and _is_helped(context) and (await context.card("model")).likelihood


async def counted(question: Question, task: Task, media: MediaInput, context: Context) -> Evidence:
    """Answer a count's question from how likely the model finds each digit."""
    condition = task.conditions[question.condition or 0]
    prompt = context.prompts.fill("count", media=task.candidate.kind, things=condition.any_of[0])
    replies = await context.ask("model", [Likelihood(prompt, str(digit)) for digit in _DIGITS], media)
    return _from_chances(question, condition, [math.exp(reply.value or 0.0) for reply in replies])


async def is_detectable(subject: str, context: Context) -> bool:
    """Whether a whole query is just one of the detector's labels."""
    if not _has_detector(context) or not is_noun_phrase(subject):
        return False
    return label_for(subject, await detector_labels(context)) is not None


async def detected(task: Task, media: MediaInput, context: Context) -> list[Evidence]:
    """The detector's own answer to each question about a thing that it knows."""
    if task.candidate.kind != "picture" or not _has_detector(context):
        return []
    evidence = []
    for question in task.questions:
        for thing, condition in _things_of(question, task):
            label = label_for(thing, await detector_labels(context))
            if label:
                own = replace(question, text=f"Does the detector find {question.phrase or thing}?")
                chances = await count_chances(label, media, context)
                evidence.append(replace(_from_chances(own, condition, chances), by="detector"))
    return evidence


def _things_of(question: Question, task: Task) -> list[tuple[str, Condition]]:
    """The thing that a question asks for, if that is all that it asks: one of a condition's, or a whole short query."""
    condition = _condition_of(question, task)
    if condition:
        things = [thing for thing in condition.any_of if question.phrase in (thing, f"{condition.quantity} {thing}")]
        return [(thing, condition) for thing in things]
    subject = task.query.subject
    is_the_query = question.closed and question.media and not question.phrase and not question.is_preference
    return [(subject, Condition((subject,)))] if is_the_query and task.query.is_detectable else []


def _has_detector(context: Context) -> bool:
    return _is_helped(context) and context.wants("detector")


def _is_helped(context: Context) -> bool:
    wanted = context.settings.count_objects
    return context.settings.model == DEFAULT_MODEL if wanted is None else wanted


def _condition_of(question: Question, task: Task) -> Condition | None:
    is_known = question.condition is not None and question.condition < len(task.conditions)
    return task.conditions[question.condition or 0] if is_known else None


def _from_chances(question: Question, condition: Condition, chances: Sequence[float]) -> Evidence:
    """Yes if the likeliest number is allowed. The log-odds are the best allowed number's against the best other's."""
    least = _LEAST_CHANCE * sum(chances)
    allowed = max([least, *(chance for count, chance in enumerate(chances) if condition.allows(count))])
    others = max([least, *(chance for count, chance in enumerate(chances) if not condition.allows(count))])
    likeliest = max(range(len(chances)), key=chances.__getitem__)
    evidence = closed_evidence(question, math.log(allowed / others) if least else None)
    return replace(evidence, count=likeliest if condition.is_count else None)
