"""FFmpeg's scaler makes the HDR signals here, so the tests do not share the formulas that they check."""

import struct
import zlib
from functools import cache

import av
import numpy as np
import pytest
from av.video.reformatter import VideoReformatter
from PIL import Image

from askrank.media.read import read_frames, read_spans
from tests.media.clips import difference, read, saved

PQ, HLG, BT2020, BT709, SRGB = 16, 18, 9, 1, 13
COLOURS = [(170, 40, 40), (60, 150, 70), (50, 70, 180), (128, 128, 128), (190, 150, 120), (60, 60, 60)]
ORIGINAL = Image.fromarray(np.array([COLOURS], np.uint8)).resize((192, 64), Image.Resampling.NEAREST)

either_curve = pytest.mark.parametrize("transfer", [PQ, HLG])


@cache
def signal(transfer):
    frame = av.VideoFrame.from_image(ORIGINAL)
    frame.color_trc, frame.color_primaries = SRGB, BT709
    return VideoReformatter().reformat(frame, dst_color_trc=transfer, dst_color_primaries=BT2020).to_image()


def assert_looks_like_the_original(picture, transfer):
    assert difference(signal(transfer), ORIGINAL) > 12
    assert difference(picture, ORIGINAL) < 7


def write_hdr(path, picture, transfer, codec, options):
    frame = av.VideoFrame.from_image(picture).reformat(format="yuv420p10le", dst_colorspace="BT2020", dst_color_range=1)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=5, options=options, width=picture.width, height=picture.height)
        context = stream.codec_context
        context.pix_fmt = "yuv420p10le"
        context.color_trc, context.color_primaries, context.colorspace = transfer, BT2020, BT2020
        container.mux(stream.encode(frame) + stream.encode())
    return str(path)


@either_curve
def test_video(tmp_path, transfer):
    options = {"x265-params": "log-level=none:pools=none"}
    source = write_hdr(tmp_path / "a.mov", signal(transfer), transfer, "libx265", options)
    (span,) = read_spans(source, 64, frames=1, longest=30)
    for frame in span.frames + read_frames(source, [0], 192):
        assert_looks_like_the_original(frame, transfer)


@either_curve
def test_avif(tmp_path, transfer):
    source = write_hdr(tmp_path / "a.avif", signal(transfer), transfer, "libsvtav1", {})
    assert_looks_like_the_original(read(source), transfer)


@either_curve
def test_heic(transfer):
    tags = {"color_primaries": BT2020, "transfer_characteristics": transfer, "matrix_coefficients": BT2020}
    assert_looks_like_the_original(read(saved(signal(transfer), "HEIF", quality=95, **tags)), transfer)


def tagged_png(picture, transfer):
    content, chunk = saved(picture, "PNG"), b"cICP" + bytes([BT2020, transfer, 0, 1])
    return content[:33] + struct.pack(">I", 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:]


@either_curve
def test_png(transfer):
    assert_looks_like_the_original(read(tagged_png(signal(transfer), transfer)), transfer)


@pytest.mark.parametrize(("transfer", "white"), [(PQ, 0.58), (HLG, 0.75)])
def test_highlights_above_reference_white_keep_their_detail(transfer, white):
    ramp = Image.linear_gradient("L").convert("RGB")
    levels = np.asarray(read(tagged_png(ramp, transfer)), int)[:, 0, 1]
    assert (np.diff(levels) >= 0).all()
    assert levels[0] == 0
    assert 225 < levels[round(255 * white)] < levels[round(255 * (white + 0.1))] - 8
