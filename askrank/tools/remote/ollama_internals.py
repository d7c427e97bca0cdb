"""The private names of Ollama's client that askrank needs. tests/tools/test_internals.py pins them."""

from typing import Any, TypeVar

import ollama
from pydantic import BaseModel

Parsed = TypeVar("Parsed", bound=BaseModel)


async def request(
    client: ollama.AsyncClient, reply_class: type[Parsed], method: str, path: str, **options: Any
) -> Parsed:
    """Send a request with fields that the client's own methods would drop."""
    reply: Parsed = await client._request(reply_class, method, path, **options)
    return reply


def drop_api_key(client: ollama.AsyncClient) -> None:
    """Remove the key that the client has read from OLLAMA_API_KEY. It has no argument against that."""
    client._client.headers.pop("authorization", None)
