"""Peak memory of indexing eight 64-megapixel PNGs, against indexing one.

python -m benchmarks.large_pictures

The encoder is a stand-in that averages colours. A real one's weights would add the same to both sides, and so only
lower the ratio. glibc is set up as it is once a model has been loaded on a CPU.
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image

SIZE = 8000, 8000

INDEX = """
import resource, sys
from askrank import Library
from askrank.runtime.allocator import keep_freed_memory
from tests.fakes import fake_reranker
keep_freed_memory()
print(Library(sys.argv[1], fake_reranker()).scan().added, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def write_picture(path: Path, shade: int) -> None:
    Image.new("RGB", SIZE, (shade, 90, 160)).save(path, compress_level=1)


def peak_megabytes(count: int) -> float:
    """Index `count` different pictures in a new process."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as home:
        # In another process, since a child's peak starts from its parent's.
        with ProcessPoolExecutor(1) as pool:
            list(pool.map(write_picture, [Path(folder, f"{number}.png") for number in range(count)], range(count)))
        output = subprocess.check_output([sys.executable, "-c", INDEX, folder], env=os.environ | {"ASKRANK_HOME": home})
    added, peak = map(int, output.split())
    assert added == count
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    one, eight = peak_megabytes(1), peak_megabytes(8)
    print(f"One picture: {one:.0f} MB. Eight: {eight:.0f} MB. Ratio: {eight / one:.2f}")


if __name__ == "__main__":
    main()
