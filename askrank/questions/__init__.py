"""Wording the questions, putting them to a model, and reading its replies as evidence."""
