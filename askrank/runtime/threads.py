"""Starting the threads that askrank keeps for as long as the process lives."""

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import TypeVar

from askrank.values.errors import AskRankError

Out = TypeVar("Out")


def started_once(start: Callable[[], Out]) -> Callable[[], Out]:
    """Make only the first call run `start`. In a fork, which has no copy of the thread, a call raises."""
    starting = threading.Lock()
    first = cache(lambda: (os.getpid(), start()))

    def started() -> Out:
        with starting:
            process, outcome = first()
        if process != os.getpid():
            raise AskRankError(
                'This process is a fork of one that had used askrank. Fork before the first query, or use "spawn".'
            )
        return outcome

    return started
