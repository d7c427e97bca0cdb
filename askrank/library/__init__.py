"""A folder's index, and the first-stage search."""
