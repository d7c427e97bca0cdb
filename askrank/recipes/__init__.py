"""The recipes. Each chooses the steps, the settings and the weights for the one graph."""
