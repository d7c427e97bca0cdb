"""Rules about a model server's address. Nothing here connects, or looks a name up."""

import ipaddress
import os
import re
from urllib.parse import SplitResult, urlsplit

_EVERY_INTERFACE = re.compile(r"^(\w+://)?(0\.0\.0\.0|\[::\])(?=[:/]|$)")
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}


def ollama_address(place: str | None) -> str:
    """Where Ollama is: the role's place, or else OLLAMA_HOST, or else its default on this machine."""
    return place or os.environ.get("OLLAMA_HOST") or "127.0.0.1:11434"


def split_address(address: str) -> SplitResult:
    """Split a URL, or a HOST:PORT with no scheme."""
    return urlsplit(address if "://" in address else f"//{address}")


def is_this_machine(address: str) -> bool:
    """Whether the address is a loopback one. A name other than localhost might resolve to anywhere."""
    if re.fullmatch(r":\d+", address):
        return True
    try:
        host = split_address(address).hostname or ""
        if host == "localhost":
            return True
        number = ipaddress.ip_address(host)
    except ValueError:
        return False
    return number.is_loopback or number.is_unspecified


def connectable(address: str) -> str:
    """Turn "every interface", which a server listens on and Windows cannot connect to, into loopback."""
    return _EVERY_INTERFACE.sub(lambda found: (found[1] or "") + _LOOPBACK[found[2]], address)
