"""What the `visa` recipe brings to the graph."""

from typing import Annotated

from askrank.recipes.recipe import CAUTIOUS_VERDICT, SHARED_WEIGHTS, Recipe
from askrank.recipes.visa.describe import describe_and_answer
from askrank.recipes.visa.score_text import TEXT, score_text
from askrank.recipes.visa.write_open_questions import write_open_questions
from askrank.values.roles import Role
from askrank.values.settings import Settings
from askrank.values.weights import FusionParams


class VisaSettings(Settings):
    describer: Annotated[str | None, Role("model", stand_in="model")] = None
    video_describer: Annotated[str | None, Role("model", stand_in="describer")] = None
    scorer: Annotated[str, Role("scorer")] = "hf:cross-encoder/ms-marco-MiniLM-L6-v2"


VISA = Recipe(
    name="visa",
    write_questions=write_open_questions,
    look=describe_and_answer,
    cautious=FusionParams(SHARED_WEIGHTS | {TEXT: 0.1}, CAUTIOUS_VERDICT, max_looks=10_000),
    signals=(score_text,),
    settings=VisaSettings,
    parts=("detector", "phrases", "description", "answers"),
)
