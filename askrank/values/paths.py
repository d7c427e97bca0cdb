"""Paths as users write them."""

import os
from pathlib import Path


def expand_path(path: str | os.PathLike[str]) -> Path:
    """Replace a leading `~` or `~user` as a shell does: a name that is no user's stays as it is."""
    return Path(os.path.expanduser(path))
