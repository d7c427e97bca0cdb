"""From a model's name to its back end."""

import sys
from importlib import import_module
from typing import Any

from askrank.runtime import model_queue
from askrank.tools.protocols import Encoder, Model, Scorer
from askrank.values.errors import InputError
from askrank.values.roles import ROLES, STANDS_IN
from askrank.values.settings import Settings

BACKENDS: dict[str, dict[str, str]] = {
    "model": {
        "hf": "askrank.tools.hf.model:TransformersModel",
        "ollama": "askrank.tools.remote.ollama_model:OllamaModel",
        "openai": "askrank.tools.remote.openai_model:OpenAIModel",
    },
    "encoder": {
        "hf": "askrank.tools.hf.encoder:TransformersEncoder",
        "open_clip": "askrank.tools.open_clip_encoder:OpenClipEncoder",
    },
    "scorer": {"hf": "askrank.tools.hf.scorer:TransformersScorer", "flag": "askrank.tools.flag.scorer:FlagScorer"},
    "embedder": {"hf": "askrank.tools.hf.scorer:TransformersScorer"},
    "detector": {"hf": "askrank.tools.hf.detector:TransformersDetector"},
}
"""By kind and prefix, a class that is made with (name, settings, place) and imported when it is first needed."""


class Models:
    """The back end for each role. Roles that name the same model in the same place share one."""

    def __init__(self, settings: Settings, objects: dict[str, Any]) -> None:
        self._settings, self.given = settings, objects
        self._objects = {role: _adapted(given, role, settings) for role, given in objects.items()}
        self._made: dict[tuple[str, str, str | None], Any] = {}
        if unknown := settings.places.keys() - ROLES.keys():
            raise InputError(f"There is no role {unknown.pop()!r} to place. Choose from: {', '.join(ROLES)}.")
        for role, kind in ROLES.items():
            name = getattr(settings, role)
            if name and role not in objects and name.partition(":")[0] not in BACKENDS[kind]:
                forms = ", ".join(f"{prefix}:NAME" for prefix in BACKENDS[kind])
                raise InputError(f"The {role} {name!r} does not say where it runs. Write it as one of: {forms}.")

    def __getitem__(self, role: str) -> Any:
        """Blocks the first time, while the back end's library is imported."""
        if role in self._objects:
            return self._objects[role]
        named, place = role, self._settings.places.get(role)
        while not getattr(self._settings, named):
            named = STANDS_IN[named]
            if not place:
                return self._objects.setdefault(role, self[named])
        name = getattr(self._settings, named)
        if (key := (ROLES[role], name, place)) not in self._made:
            prefix, _, rest = name.partition(":")
            module, _, backend = BACKENDS[ROLES[role]][prefix].partition(":")
            # An adapter belongs to the model that it was trained on.
            own = (
                self._settings if name == self._settings.model else self._settings.model_copy(update={"adapter": None})
            )
            self._made.setdefault(key, getattr(import_module(module), backend)(rest, own, place))
        return self._objects.setdefault(role, self._made[key])

    @property
    def encoder(self) -> Encoder:
        encoder: Encoder = self["encoder"]
        return encoder

    async def name(self) -> str:
        """The main model's name. Nothing is loaded for it."""
        return (await self["model"].card()).name if "model" in self.given else self._settings.model

    async def get(self, role: str) -> Any:
        """The same, without blocking the event loop."""
        return (
            self._objects[role]
            if role in self._objects
            else await model_queue.run_on_model_thread(lambda: self[role], short=True)
        )


def _adapted(given: Any, role: str, settings: Settings) -> Any:
    chat_models = sys.modules.get("langchain_core.language_models.chat_models")
    if chat_models and isinstance(given, chat_models.BaseChatModel):
        from askrank.tools.remote.langchain_model import LangChainModel

        return LangChainModel(given, settings)
    protocol = {"model": Model, "encoder": Encoder, "scorer": Scorer}.get(ROLES[role], object)
    if not isinstance(given, protocol):
        raise InputError(f"The {role} must be a name or implement askrank.tools.protocols.{protocol.__name__}.")
    return given
