"""The steps of the graph, one a file. Each is `async (state, context) -> update`."""
