"""The steps of the graph, one to a file."""
