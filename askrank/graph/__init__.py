"""The wiring, the recipes and the Reranker."""
