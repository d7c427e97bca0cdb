from itertools import pairwise
from pathlib import Path

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ImageChops

from askrank.media.read import read_frames, read_spans
from askrank.values.errors import MediaError
from tests.media.clips import difference, read, scene, shown, write_video

KINDS = {
    "a.mpg": {"codec": "mpeg2video", "options": {"bf": "2"}},
    "a.vob": {"codec": "mpeg2video"},
    "a.ts": {"options": {"g": "25"}},
    "a.m2ts": {"options": {"g": "25"}},
}


def recording(folder, name, pictures, clock=0, **muxing):
    """The bytes of a video at 25 frames a second, whose clock starts at `clock` seconds."""
    muxing["output_ts_offset"] = str(clock)
    return Path(write_video(folder / name, pictures, fps=25, muxing=muxing, **KINDS[name])).read_bytes()


def joined(folder, name, clocks, seconds):
    parts = [recording(folder, name, [scene(seed)] * 25 * seconds, clock) for seed, clock in enumerate(clocks)]
    (folder / name).write_bytes(b"".join(parts))
    return str(folder / name)


@pytest.mark.parametrize("clocks", [(0, 0), (0, 5000), (5000, 0)])
@pytest.mark.parametrize("name", KINDS)
def test_joined_recordings_play_one_after_the_other(tmp_path, name, clocks):
    source = joined(tmp_path, name, clocks, seconds=20)
    assert shown(read_frames(source, [39, 1, 21, 19], 64)) == [1, 0, 1, 0]
    spans = list(read_spans(source, 64, frames=8, longest=30))
    assert [span.start for span in spans] + [spans[-1].end] == pytest.approx([0, 20, 40], abs=0.5)
    assert [set(shown(span.frames)) for span in spans] == [{0}, {1}]
    (span,) = read_spans(source, 64, frames=8, longest=30, start=25, end=35)
    assert shown(span.frames) == [1]


@settings(max_examples=15)
@given(st.sampled_from(list(KINDS)), st.lists(st.sampled_from([0, 100, 5000, 90000]), min_size=1, max_size=4))
def test_any_clocks_give_the_sum_of_the_lengths(tmp_path_factory, name, clocks):
    source = joined(tmp_path_factory.mktemp("clip"), name, clocks, seconds=3)
    (span,) = read_spans(source, 64, frames=8, longest=30)
    assert span.end == pytest.approx(3 * len(clocks), abs=0.3)
    middles = [3 * part + 1.5 for part in range(len(clocks))]
    assert shown(read_frames(source, middles, 64)) == list(range(len(clocks)))


@pytest.mark.parametrize("name", KINDS)
def test_seeking_past_a_joint_finds_the_frames_that_were_indexed(tmp_path, name):
    parts = [[ImageChops.offset(scene(seed), 7 * index, 0) for index in range(400)] for seed in range(3)]
    (tmp_path / name).write_bytes(b"".join([recording(tmp_path, name, pictures) for pictures in parts]))
    spans = list(read_spans(str(tmp_path / name), 64, frames=3, longest=20))
    assert all(one.end == other.start for one, other in pairwise(spans))
    assert spans[-1].end == pytest.approx(48, abs=0.3)
    for span in spans:
        for time, indexed in zip(span.times, span.frames, strict=True):
            assert difference(indexed, read_frames(str(tmp_path / name), [time], 96)[0]) == 0


def test_recordings_that_number_their_streams_differently(tmp_path):
    first = recording(tmp_path, "a.ts", [scene(0)] * 100)
    second = recording(tmp_path, "a.ts", [scene(1)] * 100, mpegts_start_pid="600")
    (tmp_path / "a.ts").write_bytes(first + second)
    (span,) = read_spans(str(tmp_path / "a.ts"), 64, frames=8, longest=30)
    assert span.end == pytest.approx(8, abs=0.2)
    assert shown(span.frames) == shown(read_frames(str(tmp_path / "a.ts"), [2, 7], 64)) == [0, 1]


def test_joined_recordings_in_memory(tmp_path):
    content = Path(joined(tmp_path, "a.ts", (0, 0, 0), seconds=3)).read_bytes()
    assert shown([read(content)]) == [1]


def part(path, seed, codec, size=(96, 64), **muxing):
    """The bytes of four seconds of one scene."""
    pictures = [scene(seed, size)] * 100
    return Path(write_video(path, pictures, fps=25, codec=codec, options={"g": "25"}, muxing=muxing)).read_bytes()


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [("a.ts", "libx264", "libx264"), ("a.mpg", "mpeg2video", "mpeg2video"), ("a.mpg", "mpeg1video", "mpeg2video")],
)
def test_a_second_part_of_another_size_is_read(tmp_path, name, first, second):
    path = tmp_path / name
    path.write_bytes(part(path, 0, first) + part(path, 1, second, (160, 128)))
    (span,) = read_spans(str(path), 64, frames=8, longest=30)
    assert span.end == pytest.approx(8, abs=0.2)
    assert set(shown(span.frames)) == {0, 1}
    assert [frame.size for frame in read_frames(str(path), [2, 6], 200)] == [(96, 64), (160, 128)]


OTHER_PROGRAM = {"mpegts_start_pid": "600", "mpegts_service_id": "7", "mpegts_pmt_start_pid": "5000"}


@pytest.mark.parametrize("returns", [False, True])
@pytest.mark.parametrize(
    ("name", "first", "second", "muxing"),
    [
        ("a.ts", "libx264", "mpeg2video", {}),
        ("a.ts", "mpeg2video", "libx264", {}),
        ("a.ts", "mpeg2video", "libx264", {"output_ts_offset": "4"}),
        ("a.ts", "libx264", "mpeg2video", {"mpegts_start_pid": "600"}),
        ("a.ts", "libx264", "libx264", OTHER_PROGRAM),
        ("a.mpg", "mpeg2video", "libx264", {}),
        ("a.mpg", "libx264", "mpeg2video", {}),
        ("a.mpg", "mpeg2video", "mpeg4", {}),
    ],
)
def test_a_part_in_another_codec_or_program_is_not_lost_in_silence(tmp_path, name, first, second, muxing, returns):
    path = tmp_path / name
    opening = part(path, 0, first)
    path.write_bytes(opening + part(path, 1, second, (160, 128), **muxing) + (opening if returns else b""))
    with pytest.raises(MediaError, match="joins recordings that differ"):
        list(read_spans(str(path), 64, frames=8, longest=30))


@pytest.mark.parametrize("name", ["a.ts", "a.mpg"])
def test_channels_that_run_side_by_side_are_no_joint(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as container:
        sizes = {"mpeg2video": (160, 128), "libx264": (96, 64)}
        streams = [container.add_stream(codec, rate=25, width=w, height=h) for codec, (w, h) in sizes.items()]
        for index in range(100):
            for seed, (stream, size) in enumerate(zip(streams, sizes.values(), strict=True)):
                frame = av.VideoFrame.from_image(scene(seed, size))
                frame.pts = index
                container.mux(stream.encode(frame))
        for stream in streams:
            container.mux(stream.encode())
    (span,) = read_spans(str(tmp_path / name), 64, frames=8, longest=30)
    assert set(shown(span.frames)) == {0}


@pytest.mark.parametrize(("name", "codec"), [("a.mkv", "libx264"), ("a.webm", "libvpx")])
def test_matroska_files_joined_end_to_end_are_named(tmp_path, name, codec):
    path = tmp_path / name
    path.write_bytes(part(path, 0, codec) + part(path, 1, codec))
    with pytest.raises(MediaError, match="clock starts again"):
        list(read_spans(str(path), 64, frames=8, longest=30))
