"""How many candidates are looked at."""

from collections.abc import Sequence

from askrank.values.settings import Settings
from askrank.values.signals import PHRASES, WEAKEST
from askrank.values.state import LookCounts
from askrank.values.weights import FusionParams


def count_looks(scores: Sequence[float], params: FusionParams, settings: Settings, limit: int | None) -> LookCounts:
    """Decide, from the first stage's falling scores, how many candidates get each treatment."""
    contenders = count_contenders(scores, params, settings)
    explained = _count_explained(settings, limit)
    # A lone contender has nothing to be compared with.
    looks = min(max(contenders if contenders > 1 else 0, explained), len(scores))
    # A recipe with no weight for key phrases at all has its own use for them.
    phrases_decide = settings.only_matches or params.fusion.get(PHRASES) != 0 or bool(params.fusion.get(WEAKEST))
    detailed = looks if phrases_decide else min(explained, looks)
    return LookCounts(contenders=contenders, looks=looks, detailed=detailed, explained=explained)


def count_contenders(scores: Sequence[float], params: FusionParams, settings: Settings) -> int:
    """How many of these falling scores are close enough to the leader to be worth a look."""
    if settings.fusion == "minmax":
        return min(len(scores), settings.k, settings.max_looks or settings.k)
    margin = params.margin if settings.margin is None else settings.margin
    most = min(settings.k, settings.max_looks or params.max_looks)
    return sum(margin is None or scores[0] - score <= margin for score in scores[:most])


def count_movable(settings: Settings, limit: int | None) -> int:
    """The most that could be looked at, whatever their scores. Only these travel through the graph."""
    return max(settings.k, _count_explained(settings, limit))


def _count_explained(settings: Settings, limit: int | None) -> int:
    """How many are looked at for their evidence, contenders or not."""
    if settings.only_matches:
        return settings.max_looks or limit or settings.k
    return min(settings.explain, limit or settings.explain)
