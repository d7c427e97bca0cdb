"""What every chat back end does alike. A subclass says which model it is, and sends one turn."""

import asyncio
import base64
import hashlib
import io
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from PIL import Image

from askrank.tools.loop import on_own_loop
from askrank.tools.protocols import Card, Check, Likelihood, Reply, Request, View, Write
from askrank.tools.server import Refused, Server
from askrank.tools.special_tokens import plain_words
from askrank.tools.yes_no import Likeliest, yes_no_log_odds
from askrank.values.errors import CallError, ModelError
from askrank.values.settings import Settings

TOP_TOKENS = 20
PICTURE_SIDE = 768
FRAME_SIDE = 448
_SHORTEST_SIDE = 64
_CHECK_TOKENS = 3  # Enough for a line break or "**" before the answer.
_PROBE = "Is snow white? Answer yes or no."


@dataclass(frozen=True)
class Turn:
    """One user message. Its pictures, which are JPEG in base64, go before the prompt so that a server reuses them."""

    prompt: str
    max_tokens: int
    pictures: tuple[str, ...] = ()
    stop: list[str] | None = None
    schema: dict[str, Any] | None = None
    log_probabilities: bool = False

    def parts(self) -> list[Any]:
        """The message's content in the OpenAI form, which LangChain takes too."""
        shown = [{"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{p}"}} for p in self.pictures]
        return [*shown, {"type": "text", "text": self.prompt}]


@dataclass(frozen=True)
class Completion:
    text: str
    places: Sequence[Likeliest] = ()
    thought: bool = False
    tokens_in: int = 0
    tokens_out: int = 0


def likeliest(entries: Sequence[Any] | None) -> list[Likeliest]:
    """From a reply's log-probabilities, which Ollama and OpenAI list alike."""
    return [[(t["token"], float(t["logprob"])) for t in e.get("top_logprobs") or [e]] for e in entries or ()]


class ChatModel(ABC):
    """A `Model` behind a server."""

    def __init__(self, name: str, settings: Settings, server: Server, optional: Sequence[str] = ()) -> None:
        self._name, self._settings, self._server = name, settings, server
        self._features = ["logprobs", *optional]
        """What is asked of the server beyond a plain chat. Those it refuses are dropped, from the end."""
        self._card: Card | None = None
        self._meeting = asyncio.Lock()
        self._answers_checks = False

    @abstractmethod
    async def _identify(self) -> tuple[Any, bool | None]:
        """JSON that changes when the model does, and whether it has vision, if the server says."""

    @abstractmethod
    async def _send(self, turn: Turn) -> Completion: ...

    async def card(self) -> Card:
        return self._card or await on_own_loop(self._meet())

    async def ask(self, requests: Sequence[Request], view: View | None = None) -> list[Reply]:
        card = await self.card()
        if view and not card.vision:
            raise ModelError(f"{self._name} cannot see pictures. Choose a vision-language model.")
        if not self._answers_checks and any(isinstance(request, Check) for request in requests):
            raise ModelError(
                f"{self._name} does not begin its answer to a closed question with yes or no. It may be a thinking "
                "model that cannot be told not to think: choose its instruct version."
            )
        pictures = await asyncio.to_thread(self._read, view) if view and requests else ()
        return await on_own_loop(self._ask(requests, pictures))

    async def _ask(self, requests: Sequence[Request], pictures: tuple[str, ...]) -> list[Reply]:
        # One slot for them all: Ollama reuses a picture's prefix only if no other picture comes between.
        async with self._server.slots:
            return [await self._reply(request, pictures) for request in requests]

    async def _reply(self, request: Request, pictures: tuple[str, ...]) -> Reply:
        if isinstance(request, Likelihood):
            raise ModelError(f"{self._name} cannot give a text's likelihood. Use an hf: model for that signal.")
        turn = self._turn(request, pictures)
        try:
            said, retries = await self._complete(turn)
        except Refused:
            if not (isinstance(request, Write) and request.schema):
                raise
            return await self._reply(replace(request, schema=None), pictures)
        text, thought = _without_thoughts(said)
        one_line = bool(turn.stop)
        if not text.strip() and (thought or not one_line):
            why = (
                "spent its whole reply on thinking. Choose its instruct version" if thought else "replied with nothing"
            )
            raise CallError(f"{self._name} {why}.")
        value = yes_no_log_odds(text, said.places) if isinstance(request, Check) else None
        return Reply(text.partition("\n")[0] if one_line else text, value, said.tokens_in, said.tokens_out, retries)

    def _turn(self, request: Check | Write, pictures: tuple[str, ...] = ()) -> Turn:
        prompt = plain_words(request.prompt)
        if isinstance(request, Check):
            return Turn(prompt, _CHECK_TOKENS, pictures, log_probabilities="logprobs" in self._features)
        # A server lays JSON out over several lines, and the schema ends it anyway.
        stop = ["\n"] if request.one_line and not request.schema else None
        return Turn(prompt, request.max_tokens, pictures, stop, request.schema)

    async def _complete(self, turn: Turn) -> tuple[Completion, int]:
        return await self._server.call(lambda: self._send(turn))

    async def _meet(self) -> Card:
        async with self._meeting:
            if not self._card:
                try:
                    async with self._server.slots:
                        self._card = await self._examine()
                except CallError as error:
                    raise ModelError(str(error)) from None
            return self._card

    async def _examine(self) -> Card:
        identity, vision = await self._identify()
        said = await self._probe()
        text = _without_thoughts(said)[0]
        self._answers_checks = bool(text) and yes_no_log_odds(text, said.places) is not None
        if vision is None:
            vision = await self._sees(said)
        facts = json.dumps([identity, self._features, self._settings.resolution], sort_keys=True)
        revision = f"{hashlib.sha256(facts.encode()).hexdigest()[:12]} at {self._server.address}"
        return Card(self._name, revision, vision=vision, log_probabilities=bool(said.places))

    async def _probe(self) -> Completion:
        while True:
            try:
                return (await self._complete(self._turn(Check(_PROBE))))[0]
            except Refused:
                if not self._features:
                    raise
                self._features.pop()

    async def _sees(self, unshown: Completion) -> bool:
        try:
            picture = _encode(Image.new("RGB", (FRAME_SIDE, FRAME_SIDE), "white"), 0)
            shown, _ = await self._complete(self._turn(Check(_PROBE), (picture,)))
        except Refused:
            return False
        # Ollama gives a text-only model the few tokens of "[img-0]" in place of a picture, and lets it answer.
        # No difference at all says nothing, since some gateways count text alone.
        return not 0 < shown.tokens_in - unshown.tokens_in < 12

    def _read(self, view: View) -> tuple[str, ...]:
        side = self._settings.resolution or (FRAME_SIDE if len(view.times) > 1 else PICTURE_SIDE)
        return tuple(_encode(frame, number) for number, frame in enumerate(view.read(side)))


def _encode(frame: Image.Image, number: int) -> str:
    # A very thin picture crashes some models, so it gets a border.
    least = max(_SHORTEST_SIDE, max(frame.size) // 16)
    width, height = max(frame.width, least), max(frame.height, least)
    # Some models fuse neighbours of one size into a single frame, so every other one loses a column.
    canvas = Image.new("RGB", (width - number % 2, height), "gray")
    canvas.paste(frame, ((width - frame.width) // 2, (height - frame.height) // 2))
    canvas.save(file := io.BytesIO(), "JPEG", quality=95)
    return base64.b64encode(file.getvalue()).decode()


def _without_thoughts(said: Completion) -> tuple[str, bool]:
    text, inline = re.subn(r"\A\s*<think>.*?(</think>\s*|\Z)", "", said.text, flags=re.DOTALL)
    return text, said.thought or bool(inline)
