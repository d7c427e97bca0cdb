"""Put a result into a LangChain document's metadata."""

from typing import Any

from langchain_core.documents import Document

from askrank.values.plain import to_json
from askrank.values.ranking import Result


def ranked(document: Document, result: Result) -> Document:
    """A copy that says what askrank saw."""
    facts = {"match": result.match, "first_rank": result.first_rank, "error": result.failed}
    added: dict[str, Any] = {"relevance_score": result.score, "askrank": facts}
    has_its_own = "evidence" in document.metadata and "first_rank" not in _facts(document)
    has_its_own |= "evidence" in _facts(document)
    (facts if has_its_own else added)["evidence"] = to_json(result.evidence)
    return document.model_copy(update={"metadata": document.metadata | added})


def unreadable(document: Document, reason: str) -> Document:
    """A copy that says why askrank saw nothing."""
    added = {"relevance_score": 0.0, "askrank": {"match": None, "error": reason}}
    return document.model_copy(update={"metadata": document.metadata | added})


def _facts(document: Document) -> dict[str, Any]:
    """What an earlier pass through askrank left."""
    facts = document.metadata.get("askrank")
    return facts if isinstance(facts, dict) else {}
