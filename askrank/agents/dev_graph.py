"""What langgraph.json loads: the graph, with the settings of ./askrank.toml."""

from askrank.graph.reranker import build_graph

graph = build_graph()
