"""A stretch of video as a stream of small pictures, a few a second at most."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise, takewhile

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from askrank.media.sizes import Fit
from askrank.media.video import Video

_PER_SPAN = 90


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
