"""The default recipe: closed questions, and how likely the query is as the model's own words for the media."""

import statistics
from collections.abc import Sequence

from askrank.inference.context import Context
from askrank.nodes.write_questions import write_questions
from askrank.query.parsing import as_sentence
from askrank.questions.asking import evidence_from, requests_for
from askrank.recipes.recipe import CAUTIOUS_VERDICT, SHARED_WEIGHTS, Recipe
from askrank.tools.protocols import Likelihood, MediaInput, Reply
from askrank.values.candidate import Kind
from askrank.values.signals import PHRASES, WHOLE
from askrank.values.state import Look, ParsedQuery, Task
from askrank.values.weights import FusionParams

LIKELIHOOD, PRIOR = "likelihood", "prior"


async def verify(task: Task, media: MediaInput, context: Context) -> Look:
    """Answer the questions, and for a contender measure the query's likelihood, all in one call."""
    # A model writes no caption such as "a beach with no people", so the likelihood of conditions says little.
    is_weighed = task.is_contender and not task.conditions and context.wants(LIKELIHOOD)
    is_weighed = is_weighed and (await context.card("model")).likelihood
    captions = likelihoods_for(task.query, task.candidate.kind, context) if is_weighed else []
    replies = await context.ask("model", [*captions, *requests_for(task, context)], media)
    likelihoods, answers = replies[: len(captions)], replies[len(captions) :]

    signals = {LIKELIHOOD: _mean(likelihoods)} if captions else {}
    if captions and task.has_own_text:
        # Texts differ in how likely they are with no picture at all: short ones would always win.
        signals[PRIOR] = _mean(await context.ask("model", captions))
    return Look(evidence_from(task.questions, answers), signals)


def likelihoods_for(query: ParsedQuery, kind: Kind | None, context: Context) -> list[Likelihood]:
    """A request for the query's likelihood after each of the captioning prompts."""
    prompts = context.prompts.lines("caption_question" if query.is_question else "caption", media=kind)
    return [Likelihood(prompt, as_sentence(query.subject)) for prompt in prompts]


def _mean(replies: Sequence[Reply]) -> float:
    return statistics.fmean(reply.value or 0.0 for reply in replies)


VERIFY = Recipe(
    name="verify",
    write_questions=write_questions,
    look=verify,
    cautious=FusionParams(SHARED_WEIGHTS | {LIKELIHOOD: 0.2, PRIOR: -0.2, WHOLE: 0.3, PHRASES: 0.0}, CAUTIOUS_VERDICT),
    parts=("detector", "phrases", LIKELIHOOD),
)
