"""What every transformers back end starts from."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import transformers

from askrank.runtime import model_queue
from askrank.tools.hf.loading import placement, pretrained
from askrank.tools.protocols import Card
from askrank.values.settings import Settings


class Local(ABC):
    """Everything that touches torch or a tokenizer runs on the models' thread."""

    def __init__(self, name: str, settings: Settings, place: str | None = None) -> None:
        self._name, self._settings = name, settings
        self._where = placement(place, settings.precision)
        self._card: Card | None = None

    async def card(self) -> Card:
        """Reads the configuration only, so a run whose replies are all cached loads no weights."""
        self._card = self._card or await model_queue.alone(lambda: self._describe(self._config))
        return self._card

    @abstractmethod
    def _describe(self, config: Any) -> Card:
        """Or raise ModelError, if this is the wrong kind of model."""

    @cached_property
    def _config(self) -> Any:
        return self._load(transformers.AutoConfig)

    def _load(self, loader: Any, **options: Any) -> Any:
        return pretrained(loader, self._name, self._settings, **options)
