"""What the object detector finds of a thing that a condition names."""

import asyncio
import json
import math
from collections.abc import Sequence

import numpy as np

from askrank.inference.context import Context
from askrank.inference.features import get_or_compute
from askrank.runtime.model_queue import reserve_slot
from askrank.tools.protocols import MediaInput

_SIDE = 800
_EVEN_CONFIDENCE, _STEEPNESS = 2.0, 2.0
"""DETR is too sure of itself. A detection is as likely right as wrong at a confidence of 2 logits, or 88%."""
_MISSED = 0.06
"""It misses close-ups and drawings, so each larger number keeps this share of the likeliest one's chance."""
_MOST_OBJECTS = 101


async def detector_labels(context: Context) -> list[str]:
    """The things that the detector knows."""
    labels: list[str] = await (await context.models.get("detector")).labels()
    return labels


async def count_chances(label: str, picture: MediaInput, context: Context) -> list[float]:
    """By number, from zero up, the chance that the picture shows so many things with this label."""
    card = await context.card("detector")

    async def detect() -> bytes:
        async with reserve_slot():
            frames = await asyncio.to_thread(picture.read, _SIDE)
            [regions] = await context.models["detector"].detect(frames, thorough=True)
        return json.dumps([(region.label, region.weight) for region in regions]).encode()

    found = await get_or_compute(context.cache, picture.digest, ("objects", card.name, card.revision), detect)
    chances = _sum_of_chances([_chance(confidence) for name, confidence in json.loads(found) if name == label])
    best = max(chances)
    likeliest = chances.index(best)
    chances += [0.0] * (_MOST_OBJECTS - len(chances))
    return [max(chance, _MISSED * best) if count > likeliest else chance for count, chance in enumerate(chances)]


def _chance(confidence: float) -> float:
    logit = math.log(confidence / max(1 - confidence, 1e-3))
    return 1 / (1 + math.exp(-_STEEPNESS * (logit - _EVEN_CONFIDENCE)))


def _sum_of_chances(chances: Sequence[float]) -> list[float]:
    """The distribution of how many of these independent events happen."""
    distribution = np.ones(1)
    for chance in chances:
        distribution = np.convolve(distribution, [1 - chance, chance])
    return [float(share) for share in distribution]
