"""Narrow float32 weights without holding the whole file in memory beside the result.

transformers keeps a file mapped until its last tensor is converted, which for the default model adds 2 GB to the peak.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from safetensors import safe_open
from transformers import modeling_utils


@contextmanager
def mapped_briefly() -> Iterator[None]:
    """While this holds, each float32 tensor that transformers loads has a mapping of its own, which ends with it."""
    usual, modeling_utils.safe_open = modeling_utils.safe_open, _File
    try:
        yield
    finally:
        modeling_utils.safe_open = usual


class _File:
    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._open: Callable[[], Any] = partial(safe_open, *arguments, **options)
        self._file = self._open()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def __enter__(self) -> Any:
        return self._file.__enter__()

    def __exit__(self, *failure: object) -> None:
        self._file.__exit__(*failure)

    def get_slice(self, key: str) -> Any:
        lazy = self._file.get_slice(key)
        return _Slice(self._open, key, lazy) if lazy.get_dtype() == "F32" else lazy


class _Slice:
    def __init__(self, open_file: Callable[[], Any], key: str, lazy: Any) -> None:
        self._open, self._key, self._lazy = open_file, key, lazy

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lazy, name)

    def __getitem__(self, index: Any) -> Any:
        with self._open() as file:
            return file.get_slice(self._key)[index]
