"""Selecting, fusing and judging: pure functions, which fitting shares with the graph."""
