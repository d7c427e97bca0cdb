"""Time what a long list of candidates costs beyond its first stage and its looks.

    python -m benchmarks.many_candidates DATA/flickr8k-dev/media

The candidates have scores, so there is no first stage, and the replies are cached before the clock starts.
"""

import shutil
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from askrank import Candidate, Reranker

COUNTS = (20, 1_000, 10_000)


def main(media):
    reranker = Reranker()
    with tempfile.TemporaryDirectory() as folder:
        photos = cycle(sorted(media.iterdir()))
        files = [shutil.copy(next(photos), f"{folder}/{number}.jpg") for number in range(max(COUNTS))]
        candidates = [Candidate(file, score=-number) for number, file in enumerate(files)]
        reranker.rerank("a dog", candidates[:20])
        for count in COUNTS:
            started = time.perf_counter()
            reranker.rerank("a dog", candidates[:count])
            print(f"{count:6,} candidates: {time.perf_counter() - started:.2f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
