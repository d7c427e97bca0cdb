"""Small pictures and videos, made for tests."""

import io
from fractions import Fraction

import av
import numpy as np
import pillow_heif
from PIL import Image

from askrank.media.read import read_frames
from askrank.media.sources import reference
from askrank.values.candidate import Candidate


def scene(seed, size=(96, 64)):
    """A smooth picture with colours and a layout of its own."""
    random = np.random.default_rng(seed)
    cells = random.integers(0, 160, 3) + random.integers(0, 96, (4, 4, 3))
    return Image.fromarray(cells.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def difference(one, other):
    """The mean difference of two pictures, from 0 to 255."""
    return np.abs(np.asarray(one, dtype=float) - np.asarray(other.resize(one.size), dtype=float)).mean()


def saved(picture, format, **options):
    file = io.BytesIO()
    if format == "HEIF":
        pillow_heif.from_pillow(picture).save(file, **options)
    else:
        picture.save(file, format, **options)
    return file.getvalue()


def read(media, side=512):
    candidate = Candidate(media)
    (picture,) = read_frames(reference(candidate), (), side)
    assert picture.mode == "RGB"
    return picture


def shown(frames):
    """Which of the first scenes each frame shows."""
    return [min(range(8), key=lambda seed: difference(frame, scene(seed))) for frame in frames]


def write_video(
    path, pictures, *, fps=5, times=None, codec="libx264", options=None, format=None, muxing=None, prepare=None
):
    with av.open(str(path), "w", format=format, options=muxing or {}) as container:
        stream = container.add_stream(codec, rate=fps, options=options or {})
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.thread_count = 1
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if prepare:
            prepare(stream)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_image(picture)
            frame.pts = round(times[index] * 1000) if times else index
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return str(path)


def shots(*seconds, fps=5):
    """Still scenes 0, 1, 2 and so on, each for so many seconds."""
    return [picture for seed, length in enumerate(seconds) for picture in [scene(seed)] * round(length * fps)]
