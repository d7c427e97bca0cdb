"""askrank inside agent applications: LangChain's interfaces, the graph, and an MCP server."""

from askrank.agents.compressor import AskRankCompressor
from askrank.agents.retriever import AskRankRetriever
from askrank.agents.tool import search_tool
from askrank.graph.reranker import build_graph

__all__ = ["AskRankCompressor", "AskRankRetriever", "build_graph", "search_tool"]
