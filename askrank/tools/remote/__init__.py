"""Back ends for models behind a server."""
