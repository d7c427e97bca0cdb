"""Run the command line in a process of its own, with scripted back ends."""

import os
import subprocess
import sys
from pathlib import Path

FAKES = ["--model", "fake:colours", "--encoder", "fake:encoder"]
ROOT = Path(__file__).parents[2]
WITH_FAKES = "from tests.fakes import register; register(); from askrank.cli import main; main()"


def process(*words, terminal=None, **environment):
    """With a `terminal`, that is its standard input and error."""
    command = [sys.executable, "-c", WITH_FAKES, *map(str, words), *FAKES]
    pipes = {"stdin": terminal or subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": terminal or subprocess.PIPE}
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | environment, text=True, **pipes)
