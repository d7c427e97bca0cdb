"""The stated limits. Input past one is refused before any work is done on it."""

MAX_PIXELS = 500_000_000
MAX_QUERY_CHARACTERS = 8_000
MAX_CANDIDATES = 10_000
