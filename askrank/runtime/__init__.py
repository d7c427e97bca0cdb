"""Where work runs: askrank's event loop, and the queue in front of the local models."""
