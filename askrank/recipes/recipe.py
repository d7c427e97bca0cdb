"""What a recipe declares."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import wraps
from typing import Self, TypeAlias

from askrank.inference.context import Context
from askrank.nodes.answer import Looker
from askrank.values.candidate import CandidateRef
from askrank.values.errors import CallError, MediaError
from askrank.values.settings import Settings
from askrank.values.signals import BIAS, CONDITIONS, FIRST_STAGE, INSTRUCTION, PHRASES, WEAKEST, WHOLE
from askrank.values.state import Look, State, Update
from askrank.values.weights import FusionParams

Node: TypeAlias = Callable[[State, Context], Awaitable[Update]]
Measure: TypeAlias = Callable[[CandidateRef, Look, State, Context], Awaitable[Look]]

SHARED_WEIGHTS = {FIRST_STAGE: 1.5, CONDITIONS: 3.0, INSTRUCTION: 3.0}
"""The cautious weights of the signals that every recipe has."""
CAUTIOUS_VERDICT = {WHOLE: 1.0, PHRASES: 0.0, WEAKEST: 0.0, BIAS: 0.0}
"""A result matches if the model says yes to the whole query, or answers each condition as it should."""


@dataclass(frozen=True)
class Recipe:
    """A method of reranking: the steps, settings and weights that it brings to the one graph."""

    name: str
    """Fitted weights are filed under it."""
    write_questions: Node
    look: Looker
    cautious: FusionParams
    """The weight of each signal that has no fitted one. `askrank fit` fits every signal that is named here."""
    signals: tuple[Node, ...] = ()
    """Further steps, in order, between drop_uncertain and fuse. Each is named after its function."""
    settings: type[Settings] = Settings
    """A subclass adds the recipe's own settings, and among them the roles of its further models."""
    parts: tuple[str, ...] = ()
    """What the `without` setting can leave out."""

    def with_signal(self, step: Node, weights: Mapping[str, float]) -> Self:
        """This recipe with one more step, and a weight for each signal that it adds. The others keep their fits."""
        cautious = replace(self.cautious, fusion={**self.cautious.fusion, **weights})
        return replace(self, signals=(*self.signals, step), cautious=cautious)


def for_each_look(measure: Measure) -> Node:
    """Make a step that measures each candidate that has been looked at. One candidate's failure is its own."""

    @wraps(measure)
    async def step(state: State, context: Context) -> Update:
        async def measured(candidate: CandidateRef, look: Look) -> Look:
            try:
                return await measure(candidate, look, state, context)
            except MediaError as error:
                return Look(unreadable=str(error))
            except CallError as error:
                return Look(failed=str(error))

        # A lone candidate is compared with nothing.
        seen = state.seen() if len(state.looks) > 1 else {}
        looks = await asyncio.gather(*(measured(candidate, look) for candidate, look in seen.values()))
        return {"looks": dict(zip(seen, looks, strict=True))}

    return step
