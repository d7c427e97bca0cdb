"""How the graph uses a model: what it is shown, and each call cached, checked and recorded."""
