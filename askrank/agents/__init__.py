"""askrank inside agent applications: LangChain's interfaces, the graph, and an MCP server."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from askrank.agents.compressor import AskRankCompressor
    from askrank.agents.retriever import AskRankRetriever
    from askrank.agents.tool import search_tool
    from askrank.graph.reranker import build_graph

__all__ = ["AskRankCompressor", "AskRankRetriever", "build_graph", "search_tool"]

_MODULES = {
    "AskRankCompressor": "agents.compressor",
    "AskRankRetriever": "agents.retriever",
    "build_graph": "graph.reranker",
    "search_tool": "agents.tool",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'askrank.agents' has no attribute {name!r}")
    return getattr(import_module(f"askrank.{_MODULES[name]}"), name)
