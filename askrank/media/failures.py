"""Whatever goes wrong with one file becomes a `MediaError`."""

from collections.abc import Iterator
from contextlib import contextmanager

from askrank.values.errors import MediaError


@contextmanager
def explained(what: str, kind: type[Exception] = Exception) -> Iterator[None]:
    """Turn a failure in the block into a `MediaError`. Decoders raise nearly every kind of exception."""
    try:
        yield
    except MediaError:
        raise
    except kind as error:
        raise MediaError(f"{what} ({reason(error)})") from error


def reason(error: Exception) -> str:
    """The cause, without the file's name."""
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
