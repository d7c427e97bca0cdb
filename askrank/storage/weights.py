"""Find and store fitted weights."""

import json
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from askrank.values.errors import InputError, StoreError
from askrank.values.outputs import OutputKind, check_output
from askrank.values.saving import write_whole
from askrank.values.settings import Settings, home
from askrank.values.signals import FIRST_STAGE
from askrank.values.text import read_text
from askrank.values.weights import FitKey, FusionParams

VERSION = 1
_PER_LOGIT = 0.7
"""The weight of an encoder's logit when it stands alone."""
SHIPPED = Path(__file__).with_name("weights.json")


def own_file() -> Path:
    """Where `askrank fit` keeps its results."""
    return home() / "weights.json"


class FusionStore:
    """One recipe's weights: from a file that the settings name, the user's fits, the shipped ones, or cautious."""

    def __init__(self, recipe: str, cautious: FusionParams) -> None:
        self.recipe, self.cautious = recipe, cautious
        self._named: dict[Path, dict[FitKey, FusionParams]] = {}

    def check(self, settings: Settings) -> None:
        """That the weights which the settings give can be read, and name this recipe's signals."""
        given = settings.weights
        if isinstance(given, Path) and given not in self._named:
            self._named[given] = read_weights(given)
        if isinstance(given, dict) and (unknown := given.keys() - self.cautious.fusion.keys()):
            signals = ", ".join(self.cautious.fusion)
            raise InputError(f"The {self.recipe} recipe has no signal {min(unknown)!r}. Its signals are: {signals}.")

    def find(self, key: FitKey, settings: Settings) -> FusionParams:
        given = settings.weights
        self.check(settings)
        if isinstance(given, Path) and not any(
            (fit.recipe, fit.model) == (key.recipe, key.model) for fit in self._named[given]
        ):
            raise InputError(f"{given} has no weights for {key.recipe} with {key.model}. Fit them, or leave it out.")
        # Another encoder's scores can still be used as any system's are.
        keys = [key] if key.first_stage == "order" else [key, replace(key, first_stage="scores")]
        sources = [self._named[given] if isinstance(given, Path) else {}, self._fitted]
        found = next((source[key] for source in sources for key in keys if key in source), None)
        found = found or self._cautious_for(key)
        by_hand = given if isinstance(given, dict) else {}
        # A signal that is newer than the fit keeps its recipe's weight.
        return replace(found, fusion=self.cautious.fusion | found.fusion | by_hand)

    def _cautious_for(self, key: FitKey) -> FusionParams:
        """The margin is the encoder's, so a model that has no fit of its own takes it from one that has."""
        for other, fitted in self._fitted.items():
            if replace(other, model=key.model) == key and fitted.margin is not None:
                fusion = self.cautious.fusion | {FIRST_STAGE: _PER_LOGIT}
                return replace(fitted, fusion=fusion, verdict=self.cautious.verdict, encoder_verdict={})
        return self.cautious

    @cached_property
    def _fitted(self) -> dict[FitKey, FusionParams]:
        return read_weights(SHIPPED) | (read_weights(own_file()) if own_file().exists() else {})


def read_weights(path: Path) -> dict[FitKey, FusionParams]:
    try:
        saved = json.loads(read_text(path))
        if saved["version"] > VERSION:
            raise StoreError(f"{path} was written by a newer askrank. Upgrade to use it.")
        return dict(TypeAdapter(list[tuple[FitKey, FusionParams]]).validate_python([(f, f) for f in saved["fits"]]))
    except (json.JSONDecodeError, ValidationError, KeyError, TypeError):
        raise InputError(f"{path} does not hold weights. Move it away, or name one that `askrank fit` made.") from None


def _holds_weights(path: Path) -> bool:
    try:
        read_weights(path)
    except InputError:
        return False
    return True


WEIGHTS = OutputKind("weights file", _holds_weights)


def save_weights(path: Path, fits: dict[FitKey, FusionParams]) -> None:
    """Add these to the file, in one step. What it holds for other setups stays."""
    with FileLock(home() / "weights.lock"):
        path = check_output(path, WEIGHTS)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.exists() and path.stat().st_size:
            fits = read_weights(path) | fits
        saved = {"version": VERSION, "fits": [asdict(key) | asdict(weights) for key, weights in fits.items()]}
        write_whole(path, f"{json.dumps(saved, indent=1)}\n".encode())
