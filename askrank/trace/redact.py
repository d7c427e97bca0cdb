"""What never leaves in a trace or a report: keys, tokens, and the bulk of a data URI."""

import os
import re
from collections.abc import Callable

HIDDEN = "[hidden]"

_SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|_PASS|CREDENTIAL|AUTH|_HEADER)S?(_|$)", re.IGNORECASE)
_LOCATION_NAME = re.compile(r"_(PATH|FILE|DIR|SOCK|URL)$", re.IGNORECASE)
_URL = re.compile(r"://(?P<user>[^\s/?#]*@)?(?P<path>[^\s?#]*)(?P<query>[?#][^\s\"<>]*[^\s\"<>'),.:;])?")
_TOKEN = re.compile(r"Bearer [\w.~+/=-]{16,}|sk-(?<![\w-]sk-)(?=[\w-]{0,60}[A-Z])[\w-]{32,}|hf_[A-Za-z0-9]{30,}")
_PARAMETER = re.compile(r"([?&][\w-]{0,30}(?:key|token|secret|password|sig|signature)=)[^\s&\"'<>]+", re.IGNORECASE)
_DATA_URI = re.compile(r"(data:[\w/+.=;-]{0,80},)[\w+/=%-]{64,}")


def redactor() -> Callable[[str], str]:
    """A function that cleans one text, knowing the secrets that are in the environment now."""
    names = [name for name in os.environ if _SECRET_NAME.search(name) and not _LOCATION_NAME.search(name)]
    # Shorter values are switches and placeholders ("true", "ollama"), and hiding those would mangle ordinary words.
    secrets = sorted({value for name in names if len(value := os.environ[name].strip()) >= 8}, key=len, reverse=True)

    def redact(text: str) -> str:
        if uri := _DATA_URI.match(text, endpos=200):  # without reading its megabytes
            return f"{uri[1]}{_stand_in('omitted', text)}"
        text = _DATA_URI.sub(lambda uri: f"{uri[1]}{_stand_in('omitted', uri[0])}", text)
        for secret in secrets:
            text = text.replace(secret, HIDDEN)
        return _TOKEN.sub(HIDDEN, _PARAMETER.sub(rf"\1{HIDDEN}", _URL.sub(_bare_url, text)))

    return redact


def _bare_url(url: re.Match[str]) -> str:
    user = f"{HIDDEN}@" if url["user"] else ""
    query = f"?{_stand_in('hidden', url['query'])}" if url["query"] else ""
    return f"://{user}{url['path']}{query}"


def _stand_in(word: str, text: str) -> str:
    # Ids that differ only in the removed part must stay apart. Python salts this hash anew in each process.
    return f"[{word}-{hash(text) & 0xFFFFFFFF:08x}]"
