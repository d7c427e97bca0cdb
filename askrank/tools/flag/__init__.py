"""Text scorers through FlagEmbedding."""
