"""Sample a video as small pictures, cut it into scenes, and choose their key frames."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, takewhile

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from askrank.media.sizes import Fit
from askrank.media.video import Video

_PER_SPAN = 90
# Seconds: the shortest span, and how far to look on each side of a cut.
_SHORTEST = 2.0
_CONTEXT = 4.0
# The least novelty of a cut. Lower values only add cuts within related footage.
_CUT = 0.35
# Levels from 0 to 1, in one cell of a signature.
_SAME = 0.04
_BLACK = 0.06


@dataclass(frozen=True)
class Sample:
    time: float
    picture: Image.Image
    signature: NDArray[np.float32]
    """The picture in 24 x 24 cells, each channel from 0 to 1."""
    weight: float = 1.0
    """How many samples it stands for."""


def sample(video: Video, start: float, end: float, longest: float, fit: Fit) -> Iterator[Sample]:
    """Sample a stretch of video: once at least, and about 90 times at most in `longest` seconds."""
    length = min(end - start, longest)
    # The costlier the video, the more is left undecoded: at 1080p, the two seconds before each key frame.
    blind = min(2.1 * video.load, 4.2, length / 8)
    step = max(min(1 / 3, length / 16), blind / 2, length / _PER_SPAN)
    blind = max(blind, min(step, 12)) if step > 1 else blind
    frames = takewhile(lambda timed: timed[0] < end, video.skim(start, blind, step))
    last = -math.inf
    for (time, frame), (until, _) in pairwise(chain(frames, [(end, None)])):
        # At a variable frame rate one frame may stay on screen for minutes. It then stands for all of that time.
        held = until - max(time, start) > blind + 2 * step
        if frame is None or time <= last or not (held or time >= max(start, last + 0.9 * step)):
            continue
        last = max(time, start)
        weight = (until - last) / step if held and step else 1.0
        yield _taken(last, video.picture(frame, fit), weight)
    if last < 0:
        yield _taken(start, video.frames_at([start], fit)[0])


def _taken(time: float, picture: Image.Image, weight: float = 1.0) -> Sample:
    cells = np.asarray(picture.resize((24, 24), Image.Resampling.BOX))
    return Sample(time, picture, (cells / 255).astype(np.float32), weight)


def split(samples: Iterable[Sample], end: float, longest: float) -> Iterator[tuple[float, float, list[Sample]]]:
    """Yield each span's start, end and samples. Little more than one span is held at a time.

    A span outlasts `longest` only by as long as its last frame stays on screen.
    """
    shortest = min(_SHORTEST, longest / 4)
    stream = iter(samples)
    held: list[Sample] = []
    start = 0.0
    while True:
        for sample in stream:
            held.append(sample)
            if sample.time > start + longest + 2 * shortest + min(_CONTEXT, longest):
                break
        cut = _first_cut(held, start, end, shortest, longest)
        stop = held[cut].time if cut < len(held) else end
        # The picture may begin long after the sound.
        start = start if held[0].time < start + longest else held[0].time
        yield start, stop, held[:cut]
        start, held = stop, held[cut:]
        if not held:
            return


def key_frames(samples: Sequence[Sample], most: int) -> list[Sample]:
    """Greedily choose distinct frames, so that every other frame is close to a chosen one."""
    samples = [sample for sample in samples if sample.signature.max() > _BLACK] or samples
    cells = np.stack([sample.signature.ravel() for sample in samples])
    apart = _distances(cells)
    weights = np.array([sample.weight for sample in samples])
    nearest = np.full(len(samples), np.inf)
    distinct = np.ones(len(samples), dtype=bool)
    chosen: list[int] = []
    while len(chosen) < most and distinct.any():
        remaining = (np.minimum(apart, nearest) * weights).sum(axis=1)
        best = int(np.where(distinct, remaining, np.inf).argmin())
        chosen.append(best)
        nearest = np.minimum(nearest, apart[best])
        # By the cell that differs most, so that a new line on a slide counts as a change.
        distinct &= np.abs(cells - cells[best]).max(axis=1) > _SAME
    return [samples[index] for index in sorted(chosen)]


def _first_cut(samples: Sequence[Sample], start: float, end: float, shortest: float, longest: float) -> int:
    """The index of the sample that begins the next span, or the number of samples if there is none."""
    times = np.array([sample.time for sample in samples])
    novelty = _novelty(samples, times)
    allowed = (times >= start + shortest) & (times <= end - shortest)
    allowed[0] = False
    # The strongest cuts are taken first, and each rules out those that would leave a sliver beside it.
    cuts: list[int] = []
    for index in np.argsort(-novelty, kind="stable"):
        is_cut = allowed[index] and novelty[index] > _CUT
        if is_cut and all(abs(times[index] - times[cut]) >= shortest for cut in cuts):
            cuts.append(int(index))
    first = min(cuts, default=len(samples))
    stop = times[first] if cuts else end
    if stop - start <= longest:
        return first
    # A scene that is too long is cut where it changes most, and late if it does not change.
    within = allowed & (times <= min(start + longest, stop - shortest))
    if not within.any():
        return max(1, int(np.searchsorted(times, start + longest, side="right")))
    return int(np.where(within, novelty + 0.2 * (times - start) / longest, -1).argmax())


def _novelty(samples: Sequence[Sample], times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Score how much the video changes at each sample. A flash or a cutaway scores low."""
    cells = np.stack([sample.signature for sample in samples]).reshape(len(samples), -1, 3)
    bins = (cells * 5.999).astype(int) @ (36, 6, 1)
    colours = np.sqrt([np.bincount(row, minlength=216) / len(row) for row in bins])
    layout = _distances(cells.reshape(len(samples), -1)) / np.sqrt(cells[0].size)
    apart = 0.5 * _distances(colours) / np.sqrt(2) + layout
    novelty = np.zeros(len(samples))
    for index in range(1, len(samples)):
        before = np.searchsorted(times, times[index - 1] - _CONTEXT)
        after = np.searchsorted(times, times[index] + _CONTEXT, side="right")
        novelty[index] = apart[before:index, index:after].min()
    return novelty


def _distances(rows: NDArray[np.floating]) -> NDArray[np.float64]:
    # Not a matrix product: BLAS would start threads that spin against the decoder's and the encoder's.
    products = np.einsum("ik,jk->ij", rows, rows).astype(np.float64)
    lengths = products.diagonal()
    distances: NDArray[np.float64] = np.sqrt(np.maximum(lengths[:, None] + lengths - 2 * products, 0))
    return distances
