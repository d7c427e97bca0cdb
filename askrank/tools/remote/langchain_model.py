"""Any LangChain chat model."""

import json
from contextlib import suppress
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from pydantic import SecretStr

from askrank.tools.remote.chat import NOT_EVERYWHERE, ChatModel, Completion, Turn, parse_logprobs
from askrank.tools.remote.ollama_model import GREEDY, context_size
from askrank.tools.remote.server import Server
from askrank.values.addresses import ollama_address
from askrank.values.errors import CallError
from askrank.values.settings import Settings


class LangChainModel(ChatModel):
    """Asks a LangChain chat model, through a copy with each call's own length and sampling.

    The caller's model is never changed, and its connections are the caller's to close.
    """

    def __init__(self, chat: BaseChatModel, settings: Settings) -> None:
        self._chat, self._fields = chat, vars(chat)
        self._ollama = any(kind.__module__.startswith("langchain_ollama.") for kind in type(chat).__mro__)
        name = self._first_text_field("model", "model_name", "model_id") or type(chat).__name__
        label = f"langchain:{name}"
        url = self._first_text_field("base_url", "openai_api_base", "anthropic_api_url", "azure_endpoint")
        url = ollama_address(url) if self._ollama else url or type(chat).__name__
        keys = [value.get_secret_value() for value in self._fields.values() if isinstance(value, SecretStr)]
        server = Server(label, url, settings, concurrency=1 if self._ollama else 4, secrets=keys)
        super().__init__(label, settings, server, NOT_EVERYWHERE)

    async def _identify(self) -> tuple[Any, bool | None]:
        # An object's own text may hold its address in memory, which would differ in every run.
        fields = json.dumps(self._fields, default=lambda value: type(value).__name__, skipkeys=True)
        return [type(self._chat).__name__, fields], (self._chat.profile or {}).get("image_inputs")

    async def _send(self, turn: Turn) -> Completion:
        options = self._options(turn)
        reply = await _invoke(self._chat.model_copy(update=options), turn)
        usage: Any = reply.usage_metadata or {}
        if self._ollama and _was_cut(turn, usage.get("input_tokens", 0), options["num_ctx"]):
            raise CallError(f"Ollama cut the prompt for {self._name}. Give the chat model a larger num_ctx.")
        listed = reply.response_metadata.get("logprobs")
        return Completion(
            json.dumps(reply.tool_calls[0]["args"]) if reply.tool_calls else str(reply.text),
            parse_logprobs(listed.get("content") if isinstance(listed, dict) else listed),
            thought=bool(reply.additional_kwargs.get("reasoning_content")),
            tokens_in=usage.get("input_tokens", 0),
            tokens_out=usage.get("output_tokens", 0),
        )

    def _options(self, turn: Turn) -> dict[str, Any]:
        """Choose the fields to set for a turn. Providers name them differently, so each gets those it has."""
        wanted: dict[str, Any] = dict.fromkeys(
            ("max_tokens", "max_output_tokens", "max_new_tokens", "num_predict"), turn.max_tokens
        )
        if "temperature" not in self._refused:
            wanted["temperature"] = 0
        if turn.top_logprobs:
            wanted |= {"logprobs": True, "top_logprobs": turn.top_logprobs}
        if self._ollama:
            num_ctx = self._fields["num_ctx"] or context_size(self._settings)
            wanted |= GREEDY | {"reasoning": False, "num_ctx": num_ctx}
        return {name: value for name, value in wanted.items() if name in self._fields}

    def _first_text_field(self, *names: str) -> str | None:
        values = (self._fields.get(name) for name in names)
        return next((value for value in values if isinstance(value, str) and value), None)


def _was_cut(turn: Turn, tokens: int, context: int) -> bool:
    # Ollama 0.24 cuts to the whole context.
    # Later ones cut text to its first 4 or 5 tokens and half of the rest.
    return tokens >= context or (not turn.pictures and tokens - context // 2 in (2, 3))


async def _invoke(chat: BaseChatModel, turn: Turn) -> AIMessage:
    messages = [HumanMessage(turn.parts() if turn.pictures else turn.prompt)]
    if turn.schema:
        with suppress(NotImplementedError):
            structured = chat.with_structured_output({"title": "reply"} | turn.schema, include_raw=True)
            outcome: Any = await structured.ainvoke(messages)
            raw: AIMessage = outcome["raw"]
            return raw
    # A model may have stop words of its own, and refuses a second list.
    return await chat.ainvoke(messages, stop=None if vars(chat).get("stop") else turn.stop)
