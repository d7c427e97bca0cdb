"""A model behind the OpenAI chat protocol: vLLM, llama-server, LM Studio, or a hosted service that the user names."""

import os
from functools import cache
from typing import Any

import openai

from askrank.tools.chat import TOP_TOKENS, ChatModel, Completion, Turn, likeliest
from askrank.tools.server import Server
from askrank.values.errors import ModelError
from askrank.values.settings import Settings

_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


class OpenAIModel(ChatModel):
    """`place` is the server's base URL; by default OPENAI_BASE_URL."""

    def __init__(self, name: str, settings: Settings, place: str | None = None) -> None:
        label, key = f"openai:{name}", os.environ.get("OPENAI_API_KEY", "")
        url = place or os.environ.get("OPENAI_BASE_URL", "")
        if not url.startswith(("http://", "https://")):
            raise ModelError(
                f"{label} needs its server's URL. Set OPENAI_BASE_URL, or the role's entry in `places`, "
                "to one such as http://localhost:8000/v1."
            )
        super().__init__(label, settings, Server(label, url, settings, concurrency=4, secrets=[key]), ["no thinking"])
        self._model, self._key = name, key

    async def _identify(self) -> tuple[Any, bool | None]:
        entry, _ = await self._server.call(self._entry)
        if entry.get("owned_by") != "llamacpp":
            # vLLM's "root" is where the weights are. "created" is left out, since some servers put the time there.
            return [entry.get("id"), entry.get("root")], None
        props, _ = await self._server.call(lambda: self._get(f"{self._server.address.removesuffix('/v1')}/props"))
        identity = [entry.get("meta"), props.get("model_path"), props.get("chat_template")]
        return identity, props.get("modalities", {}).get("vision")

    async def _entry(self) -> dict[str, Any]:
        served: list[dict[str, Any]] = (await self._get("/models")).get("data") or []
        spellings = {self._model, f"{self._model}:latest", f"models/{self._model}"}
        for entry in served:
            if spellings & {entry["id"], *entry.get("aliases", ())}:
                return entry
        # llama-server would answer to any name, with whichever model it has.
        if served:
            names = ", ".join(entry["id"] for entry in served[:10])
            raise ModelError(f"The server at {self._server.address} has no model {self._model}. It has: {names}.")
        return {}

    async def _get(self, path: str) -> dict[str, Any]:
        try:
            found: Any = await self._client().get(path, cast_to=object)
        except openai.APIStatusError as error:
            if error.status_code in {403, 404, 405, 501}:  # Gateways may offer nothing but chat.
                return {}
            raise
        return dict(found)

    async def _send(self, turn: Turn) -> Completion:
        schema: Any = {"type": "json_schema", "json_schema": {"name": "reply", "schema": turn.schema}}
        reply = await self._client().chat.completions.create(
            model=self._model,
            messages=[{"role": "user", "content": turn.parts() if turn.pictures else turn.prompt}],
            temperature=0,
            max_tokens=turn.max_tokens,  # Ollama ignores its successor, max_completion_tokens.
            stop=turn.stop or openai.omit,
            response_format=schema if turn.schema else openai.omit,
            logprobs=turn.log_probabilities or openai.omit,
            top_logprobs=TOP_TOKENS if turn.log_probabilities else openai.omit,
            extra_body=_NO_THINKING if "no thinking" in self._features else None,
        )
        if not getattr(reply, "choices", None):
            raise ValueError("it holds no choices")
        choice = reply.choices[0].to_dict(warnings=False)
        return _completion(choice, reply.usage.to_dict(warnings=False) if reply.usage else {})

    def _client(self) -> openai.AsyncOpenAI:
        return _client(self._server.address, self._key, self._server.http_options())


def _completion(choice: dict[str, Any], usage: dict[str, Any]) -> Completion:
    message = choice["message"]
    return Completion(
        message.get("content") or "",
        likeliest((choice.get("logprobs") or {}).get("content")),
        thought=bool(message.get("reasoning_content") or message.get("reasoning")),
        tokens_in=usage.get("prompt_tokens") or 0,
        tokens_out=usage.get("completion_tokens") or 0,
    )


@cache
def _client(address: str, key: str, options: tuple[tuple[str, Any], ...]) -> openai.AsyncOpenAI:
    http = openai.DefaultAsyncHttpxClient(**dict(options))
    return openai.AsyncOpenAI(base_url=address, api_key=key or "none", timeout=None, max_retries=0, http_client=http)
