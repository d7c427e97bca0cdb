"""Tuning a model to a collection."""
