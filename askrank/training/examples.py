"""What `askrank tune` learns from: labelled items against the first stage's hard negatives."""

import asyncio
import math
import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_softmax

from askrank.evaluation.cases import Case, Cases
from askrank.inference.context import Context
from askrank.media.opening import with_kinds
from askrank.query.parsing import mid_sentence, parse
from askrank.recipes.mmi.features import detections, frame_vectors, query_vector, region_vectors
from askrank.recipes.mmi.matrices import spatial_score, temporal_score
from askrank.recipes.mmi.skeletons import media_skeleton, said
from askrank.recipes.mmi.terms import terms_of
from askrank.recipes.verify import likelihoods_for
from askrank.tools.hf.adapter import Balances
from askrank.tools.protocols import Check, Likelihood, MediaInput
from askrank.values.candidate import CandidateRef
from askrank.values.errors import InputError, MediaError

_GRID = [step / 10 for step in range(11)]
_TEMPORAL_WEIGHT, _SPATIAL_WEIGHT = 0.4, 0.1
"""Together, about what the fusion gives the encoder's logit."""
_MOST_TERMS = 24
_CLEAR_GAIN = 1.0
"""In log-likelihood. For less, lambda and alpha stay as they are."""


@dataclass(frozen=True)
class Example:
    query: str
    items: list[CandidateRef]
    """A right answer, then the wrong ones that the first stage likes best."""


@dataclass(frozen=True)
class TrainingExample:
    """An example as the model is asked it. Each list has an entry for each item."""

    views: list[MediaInput]
    asked: list[tuple[Check, Likelihood]]
    terms: Likelihood
    temporal: list[list[float]]
    spatial: list[list[float] | None]
    """Both for each balance of the grid."""

    def leads(self, balances: Balances) -> list[float]:
        """The items' scores before the model has looked."""
        when, where = _GRID.index(balances.temporal), _GRID.index(balances.spatial)
        mean = float(np.mean([row[where] for row in self.spatial if row] or [0.0]))
        return [
            _TEMPORAL_WEIGHT * temporal[when] + _SPATIAL_WEIGHT * (spatial[where] if spatial else mean)
            for temporal, spatial in zip(self.temporal, self.spatial, strict=True)
        ]


def split(cases: Cases, share: float, negatives: int) -> tuple[list[Example], Cases]:
    """Examples, and the queries of the held-out items. A held-out item is in no example, even as a negative."""
    labelled = {id for case in cases.cases for id in case.labelled.relevant}
    shuffled = sorted(labelled, key=lambda id: (zlib.crc32(id.encode(errors="replace")), id))
    held = set(shuffled[: math.ceil(share * len(shuffled))])
    examples = []
    for case in cases.cases:
        items, relevant = [item for item in case.items if item.id not in held], case.labelled.relevant
        if wrong := [item for item in items if item.id not in relevant][:negatives]:
            examples += [Example(case.labelled.query, [item, *wrong]) for item in items if item.id in relevant]
    checks = [without(c, c.labelled.relevant.keys() - held) for c in cases.cases if held & c.labelled.relevant.keys()]
    if not examples or not checks:
        raise InputError(f"{len(labelled)} labelled files are too few to train on some and hold others out. Add more.")
    return examples, replace(cases, cases=checks)


def without(case: Case, ids: Collection[str]) -> Case:
    """The case as if these ids were not in the gallery."""
    relevant = {id: grade for id, grade in case.labelled.relevant.items() if id not in ids}
    order, items = [id for id in case.order if id not in ids], [item for item in case.items if item.id not in ids]
    return replace(case, labelled=replace(case.labelled, relevant=relevant), order=order, items=items)


async def prepare_example(example: Example, context: Context) -> TrainingExample:
    """Turn an example into the model's requests. What the other models give is cached after the first time."""
    parsed = parse(example.query)
    check = "check_question" if parsed.is_question else "check_query"
    subject = parsed.subject if parsed.is_question else mid_sentence(parsed.subject)
    query = await query_vector(parsed, context)
    items, unreadable = await asyncio.to_thread(with_kinds, example.items, len(example.items))
    if unreadable:
        raise MediaError(unreadable[0].reason)
    views = [await context.media_input(item) for item in items]
    asked, temporal, spatial = [], [], list[list[float] | None]()
    for item, view in zip(items, views, strict=True):
        question = Check(context.prompts.fill(check, media=item.kind, query=subject))
        asked.append((question, likelihoods_for(parsed, item.kind, context)[0]))
        frames = await frame_vectors(item, context)
        temporal.append([temporal_score(frames, query, balance) for balance in _GRID])
        if regions := await detections(view, context):
            features = await region_vectors(regions, view, context)
            spatial.append([spatial_score(regions, features, query, balance)[0] for balance in _GRID])
        else:
            spatial.append(None)
    terms = terms_of([parsed.subject, *said(await media_skeleton([], views[0], items[0].kind, context))])[:_MOST_TERMS]
    listed = Likelihood(context.prompts.fill("answer_terms", media=items[0].kind), ", ".join(terms) or parsed.subject)
    return TrainingExample(views, asked, listed, temporal, spatial)


def fit_balances(examples: Sequence[TrainingExample]) -> Balances:
    """The lambda and alpha under which the retrieval loss starts lowest."""

    def loss(balances: Balances) -> float:
        return -sum(float(log_softmax(example.leads(balances))[0]) for example in examples)

    fitted = Balances()
    for name in ("temporal", "spatial"):
        best = min((replace(fitted, **{name: balance}) for balance in _GRID), key=loss)
        fitted = best if loss(fitted) - loss(best) >= _CLEAR_GAIN else fitted
    return fitted
