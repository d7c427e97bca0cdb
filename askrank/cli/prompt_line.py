"""Read queries from standard input, with line editing and history at a terminal."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from askrank.values.errors import InputError


def typed_queries() -> Iterator[str]:
    """Each line that is not blank, until the input ends."""
    while True:
        try:
            line = _edited_line() if sys.stdin.isatty() else input()
        except EOFError:
            return
        except UnicodeDecodeError:
            raise InputError(f"Standard input is not {sys.stdin.encoding} text. Use --queries FILE.") from None
        if line.strip():
            yield line.strip()


def _edited_line() -> str:
    with _stdout_on_stderr():
        with suppress(ImportError):  # Windows has none, and its console edits lines itself.
            import readline  # noqa: F401

        return input("Search (Ctrl-D ends): ")


@contextmanager
def _stdout_on_stderr() -> Iterator[None]:
    """`input` prompts on standard output, and edits only if that is a terminal. The results may be going to a file."""
    sys.stdout.flush()
    stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(stdout, 1)
        os.close(stdout)
