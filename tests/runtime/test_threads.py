import os
import subprocess
import sys

import pytest

FORKING = """
import asyncio, os, signal
from askrank.runtime import loop, model_queue

def use():
    return {call}

use()
if not os.fork():
    signal.alarm(20)
    use()
os.wait()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(
    "call", ["loop.run_sync(asyncio.sleep(0))", "asyncio.run(model_queue.run_on_model_thread(int))"]
)
def test_a_fork_is_refused_and_does_not_hang(call):
    done = subprocess.run([sys.executable, "-c", FORKING.format(call=call)], capture_output=True, text=True, check=True)
    assert "Fork before the first query" in done.stderr
