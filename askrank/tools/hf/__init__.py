"""The transformers back ends."""
