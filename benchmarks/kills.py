"""Kill `askrank eval` at random moments of its indexing and reranking, and compare its result with an unbroken run's.

    python -m benchmarks.kills [KILLS]

The models are the tests' scripted ones, so that nearly all of the time is spent reading and writing the stores.
"""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.fakes import COLOURS, swatch

PROGRAM = """
from tests.fakes import register
import askrank.evaluation.summary, askrank.cli
register()
print(flush=True)
askrank.cli.main()
"""


def start(scratch, home):
    """Returns once the libraries are imported."""
    words = ["eval", scratch / "queries.jsonl", scratch / "media", "--run", scratch / f"{home}.run"]
    command = [sys.executable, "-c", PROGRAM, *words, "--model", "fake:colours", "--encoder", "fake:encoder"]
    environment = os.environ | {"ASKRANK_HOME": str(scratch / home)}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    process.stdout.readline()
    return process


def main(scratch, kills):
    rng = random.Random(0)
    (scratch / "media").mkdir()
    for number in range(600):
        swatch(tuple(rng.choices(range(256), k=3))).save(scratch / "media" / f"{number}.png")
    lines = [{"query": f"{rng.choice(COLOURS)} {n}", "relevant": [f"{n}.png"]} for n in range(60)]
    (scratch / "queries.jsonl").write_text("\n".join(map(json.dumps, lines)))
    unbroken, started = start(scratch, "unbroken"), time.perf_counter()
    assert unbroken.wait() == 0
    seconds, killed, same, rounds = time.perf_counter() - started, 0, 0, 0
    while killed < kills:
        rounds += 1
        for moment in sorted(rng.uniform(0, seconds * 0.8) for _ in range(4)):
            process = start(scratch, f"home{rounds}")
            time.sleep(moment)
            process.kill()
            killed += process.wait() < 0
        assert start(scratch, f"home{rounds}").wait() == 0
        same += (scratch / f"home{rounds}.run").read_bytes() == (scratch / "unbroken.run").read_bytes()
    print(f"{killed} kills in {rounds} homes; {same} of them then gave the unbroken run's result, byte for byte")
    return same == rounds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(not main(Path(folder), int(sys.argv[1]) if sys.argv[1:] else 20))
