"""How fast, and in how much memory, `askrank index` takes in a long 1080p H.264 video.

python -m benchmarks.long_video                          6 and 60 minutes; the hour needs 2.3 GB of disk
python -m benchmarks.long_video --minutes 2 --read-only  decoding and cutting alone, with no model
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import numpy as np
from PIL import Image

WIDTH, HEIGHT, FPS = 1920, 1080, 30
SCENE_SECONDS = (3, 8, 5, 8)
PAN = 4

INDEX = "from askrank.cli import main; main()"
READ = """
import pathlib, sys
from askrank.media.read import read_spans
counts = [len(span.frames) for path in pathlib.Path(sys.argv[2]).iterdir()
          for span in read_spans(str(path), 224, frames=8, longest=30)]
print(f"{len(counts)} spans, {sum(counts)} frames for the encoder")
"""


def encode_piece(path: Path, key_seconds: float) -> None:
    """Scenes that pan over detail with fresh grain in each frame, so that they cost about as much as footage."""
    random = np.random.default_rng(0)
    grain = random.integers(0, 8, (HEIGHT + 64, WIDTH), dtype=np.uint8)
    options = {"preset": "veryfast", "b": "5M", "maxrate": "6M", "bufsize": "6M", "g": str(round(key_seconds * FPS))}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", rate=FPS, options=options, width=WIDTH, height=HEIGHT)
        for seconds in SCENE_SECONDS:
            size = WIDTH + seconds * FPS * PAN, HEIGHT
            luma = texture(random, size, 8, 40, 170) + texture(random, size, 200, 0, 50)
            tints = random.integers(70, 160, 2)
            chroma = [texture(random, (size[0] // 2, HEIGHT // 2), 8, tint, tint + 25) for tint in tints]
            for left in range(0, seconds * FPS * PAN, PAN):
                top = random.integers(64)
                planes = [luma[:, left : left + WIDTH] + grain[top : top + HEIGHT]]
                planes += [plane[:, left // 2 : (left + WIDTH) // 2] for plane in chroma]
                pixels = np.concatenate([plane.ravel() for plane in planes]).reshape(-1, WIDTH)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="yuv420p")))
        container.mux(stream.encode())


def texture(random: np.random.Generator, size: tuple[int, int], cells: int, low: int, high: int) -> np.ndarray:
    return np.asarray(Image.fromarray(random.integers(low, high, (cells, 2 * cells), dtype=np.uint8)).resize(size))


def repeat(piece: Path, path: Path, minutes: float) -> int:
    """Copy the piece's packets over and over. Returns the length in seconds."""
    length = sum(SCENE_SECONDS)
    turns = max(1, round(minutes * 60 / length))
    with av.open(str(path), "w") as output:
        for turn in range(turns):
            with av.open(str(piece)) as source:
                if not turn:
                    stream = output.add_stream_from_template(source.streams.video[0])
                for packet in source.demux(video=0):
                    if packet.size:
                        shift = round(turn * length / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        output.mux(packet)
    return turns * length


def measure(program: str, folder: Path) -> tuple[float, float, float]:
    """Wall seconds, processor seconds and peak megabytes of one run, with a fresh index."""
    with tempfile.TemporaryDirectory() as home:
        started = time.perf_counter()
        command = [sys.executable, "-c", program, "index", str(folder)]
        process = subprocess.Popen(command, env=os.environ | {"ASKRANK_HOME": home})
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
    if status:
        sys.exit(f"Indexing {folder} failed.")
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, nargs="+", default=[6, 60])
    parser.add_argument("--key-seconds", type=float, default=250 / FPS, help="between key frames; x264's by default")
    parser.add_argument("--read-only", action="store_true")
    arguments = parser.parse_args()
    program = READ if arguments.read_only else INDEX
    with tempfile.TemporaryDirectory() as work:
        piece, folder = Path(work, "piece.mp4"), Path(work, "media")
        folder.mkdir()
        # A child's peak starts from its parent's, so the encoder's memory is kept out of this process.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(encode_piece, piece, arguments.key_seconds).result()
        Image.new("RGB", (640, 480), "teal").save(folder / "photo.jpg")
        _, _, least = measure(program, folder)
        print(f"one photo: peak {least:.0f} MB", flush=True)
        for minutes in arguments.minutes:
            length = repeat(piece, folder / "long.mp4", minutes)
            seconds, processor, peak = measure(program, folder)
            print(
                f"{length / 60:g} minutes: {seconds:.1f} s ({processor:.1f} s of processor time), "
                f"{length / seconds:.1f}x as fast as it plays; peak {peak:.0f} MB, {peak - least:.0f} above one photo",
                flush=True,
            )


if __name__ == "__main__":
    main()
