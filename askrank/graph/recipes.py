"""A recipe chooses the nodes and the weights for the one wiring."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from askrank.inference.context import Context
from askrank.nodes.answer import LIKELIHOOD, PRIOR, Looker, verify
from askrank.nodes.drop_uncertain import PHRASES, WEAKEST, WHOLE
from askrank.nodes.write_questions import write_questions
from askrank.recipes.mmi import signals as mmi
from askrank.recipes.mmi.pools import choose_questions
from askrank.recipes.mmi.skeletons import INDUCTION, induce
from askrank.recipes.visa.describe import describe_and_answer
from askrank.recipes.visa.score_text import TEXT, score_text
from askrank.recipes.visa.write_open_questions import write_open_questions
from askrank.values.state import State, Update
from askrank.values.weights import BIAS, FIRST_STAGE, FusionParams

Node: TypeAlias = Callable[[State, Context], Awaitable[Update]]


@dataclass(frozen=True)
class Recipe:
    name: str
    write_questions: Node
    look: Looker
    signals: tuple[Node, ...]
    """Further steps, in order, between drop_uncertain and fuse. Each is named after its function."""
    cautious: FusionParams
    """For models with no fitted weights. It names every signal that `askrank fit` gives a weight."""
    parts: tuple[str, ...] = ()
    """What the `without` setting can leave out."""


VERDICT = {WHOLE: 1.0, PHRASES: 0.0, WEAKEST: 0.0, BIAS: 0.0}

VERIFY = Recipe(
    "verify",
    write_questions,
    verify,
    signals=(),
    cautious=FusionParams({FIRST_STAGE: 1.5, LIKELIHOOD: 0.2, PRIOR: -0.2, WHOLE: 0.2, PHRASES: 0.0}, VERDICT),
    parts=("phrases", LIKELIHOOD),
)

VISA = Recipe(
    "visa",
    write_open_questions,
    describe_and_answer,
    signals=(score_text,),
    cautious=FusionParams({FIRST_STAGE: 1.5, TEXT: 0.1}, VERDICT, max_looks=10_000),
    parts=("phrases", "description", "answers"),
)

MMI = Recipe(
    "mmi",
    choose_questions,
    induce,
    signals=(mmi.compare_skeletons, mmi.attend_in_time, mmi.attend_in_space),
    cautious=FusionParams(
        {FIRST_STAGE: 1.5, WHOLE: 0.1, INDUCTION: 0.1, mmi.SKELETON: 1.0, mmi.TERMS: 0.2}
        | {mmi.TEMPORAL: 0.05, mmi.SPATIAL: 0.02},
        VERDICT,
    ),
    parts=("textual", "visual", "clustering", INDUCTION, mmi.TEMPORAL, mmi.SPATIAL, "matrices"),
)

RECIPES = {recipe.name: recipe for recipe in (VERIFY, VISA, MMI)}
