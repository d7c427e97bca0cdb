import io
import math
import sys

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from askrank.media import formats, jpeg_xl
from askrank.media.folders import walk
from askrank.media.read import read_frames, read_spans
from askrank.values import limits
from askrank.values.errors import MediaError
from tests.media.clips import difference, read, saved, scene, shots, shown, write_video

VIDEOS = {
    "MOV001.MOD": {"format": "vob", "codec": "mpeg2video"},
    "MOV001.TOD": {"format": "mpegts", "codec": "mpeg2video"},
    "VTS_01_1.VOB": {"format": "vob", "codec": "mpeg2video"},
    "rec.ts": {},
    "a.mxf": {"codec": "mpeg2video"},
    "a.asf": {"codec": "wmv2"},
    "a.rm": {"codec": "rv20"},
    "a.wtv": {"codec": "mpeg2video"},
    "a.nut": {},
    "a.ivf": {"codec": "libvpx"},
    "a.y4m": {"codec": "rawvideo"},
    "a.m2v": {"codec": "mpeg2video"},
    "a.h264": {"options": {"g": "20"}},
    "a.hevc": {"codec": "libx265", "options": {"x265-params": "keyint=20:log-level=none:pools=none"}},
    "a.mjpeg": {"codec": "mjpeg"},
}


@pytest.mark.parametrize("name", VIDEOS)
def test_camcorder_and_broadcast_files_are_listed_and_read(tmp_path, name):
    source = write_video(tmp_path / name, shots(2, 2, fps=25), fps=25, **VIDEOS[name])
    assert list(walk(tmp_path).files) == [name]
    (span,) = read_spans(source, 64, frames=2, longest=30)
    assert span.end == pytest.approx(4, abs=0.2)
    assert shown(span.frames) == shown(read_frames(source, [1], 64) + read_frames(source, [3], 64)) == [0, 1]


def test_a_dv_tape(tmp_path):
    source = write_video(tmp_path / "a.dv", [scene(1, (720, 576))] * 5, fps=25, codec="dvvideo")
    assert shown(read_frames(source, (), 64)) == [1]


@pytest.mark.parametrize("extension", ["tga", "ico", "icns", "pcx", "sgi", "dib", "dds", "qoi", "j2k", "pnm"])
def test_other_pictures_are_listed_and_read(tmp_path, extension):
    picture = scene(1, (64, 64))
    picture.save(tmp_path / f"a.{extension}")
    assert list(walk(tmp_path).files) == [f"a.{extension}"]
    assert difference(read(tmp_path / f"a.{extension}"), picture) < 3


def test_a_photoshop_file():
    header = b"8BPS\0\1" + bytes(6) + b"\0\3" + (64).to_bytes(4) + (96).to_bytes(4) + b"\0\x08\0\3" + bytes(14)
    planes = b"".join(band.tobytes() for band in scene(1).split())
    assert difference(read(header + planes), scene(1)) == 0


@pytest.mark.parametrize(("name", "kind"), [("a.svg", "SVG"), ("a.EXR", "OpenEXR"), ("a.braw", "Blackmagic raw video")])
def test_a_format_that_is_not_read_is_listed_and_named(tmp_path, name, kind):
    (tmp_path / name).write_bytes(b"<content/>")
    assert list(walk(tmp_path).files) == [name]
    with pytest.raises(MediaError, match=f"{kind} files are not read"):
        read(tmp_path / name)


@pytest.mark.parametrize("extension", sorted(formats.EXTENSIONS))
def test_a_damaged_file_of_any_extension_is_listed_and_named(tmp_path, extension):
    (tmp_path / f"a.{extension}").write_bytes(b"\x9c\0damaged" * 40)
    assert list(walk(tmp_path).files) == [f"a.{extension}"]
    with pytest.raises(MediaError):
        read(tmp_path / f"a.{extension}")


def test_source_code_is_not_taken_for_a_recording(tmp_path):
    (tmp_path / "main.ts").write_text("export const café = 1;\n" * 1000, encoding="utf-8")
    (tmp_path / "index.mts").write_text("export {};\n")
    (tmp_path / "go.mod").write_text("module example\n")
    listing = walk(tmp_path)
    assert not listing.files and not listing.skipped


def jxl(picture, **options):
    pytest.importorskip("pillow_jxl")
    return saved(picture, "JXL", **options)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L"])
@pytest.mark.parametrize("container", [False, True])
def test_jpeg_xl(container, mode):
    picture = scene(1).convert(mode)
    content = jxl(picture, use_container=container)
    assert difference(read(content), picture.convert("RGB")) < 3
    with pytest.raises(MediaError, match="cut off"):
        read(content[: len(content) // 2])


@pytest.mark.parametrize("lossless_jpeg", [False, True])
def test_jpeg_xl_is_turned_once(tmp_path, lossless_jpeg):
    exif = Image.Exif()
    exif[274] = 6
    scene(1).rotate(90, expand=True).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as photo:
        picture = read(jxl(photo, lossless_jpeg=lossless_jpeg))
    assert picture.size == (96, 64) and difference(picture, scene(1)) < 4


@given(st.sampled_from([1, 8, 48, 64, 96, 513]), st.sampled_from([1, 8, 48, 64, 600]), st.booleans())
def test_the_size_of_a_jpeg_xl_is_in_its_header(width, height, container):
    content = jxl(Image.new("L", (width, height)), use_container=container, effort=1)
    assert jpeg_xl.read_header(io.BytesIO(content)) == ((width, height), 1)


def test_too_large_a_jpeg_xl_is_not_decoded(monkeypatch):
    content = jxl(scene(1))
    monkeypatch.setattr(limits, "MAX_PIXELS", 100)
    with pytest.raises(MediaError, match="96 x 64 pixels is over the limit"):
        read(content[:20])


def test_jpeg_xl_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_jxl", None)
    with pytest.raises(MediaError, match=r"\.\[jxl\]"):
        read(b"\xff\x0a" + bytes(40))


def write_dng(path, *, preview, jpeg=False, orientation=1):
    """The sensor saw a red wall. As in cameras' files, the preview comes first and the sensor's data below it."""
    mosaic = np.full((480, 640), 200, np.uint16)
    mosaic[::2, ::2] = 3000
    camera = [(271, "s", 0, "Test"), (272, "s", 0, "Camera"), (274, "H", 1, orientation), (50706, "B", 4, (1, 4, 0, 0))]
    camera.append((50728, "2I", 3, (1, 1) * 3))  # The white balance.
    sensor = [(33421, "H", 2, (2, 2)), (33422, "B", 4, (0, 1, 1, 2)), (50717, "H", 1, 4095)]
    data = saved(preview, "JPEG") if jpeg else preview.tobytes()
    with tifffile.TiffWriter(path) as file:
        shape = preview.height, preview.width, 3
        file.write(
            iter([data.ljust(math.prod(shape))]), shape=shape, dtype="u1", subfiletype=1, subifds=1, extratags=camera
        )
        file.write(mosaic, photometric="cfa", extratags=sensor)
    if jpeg:
        with tifffile.TiffFile(path, mode="r+") as file:
            file.pages[0].tags["Compression"].overwrite(7)
    return path


@pytest.mark.parametrize("jpeg", [False, True])
@pytest.mark.parametrize(("orientation", "degrees"), [(1, 0), (3, 180), (6, 90), (8, 270)])
def test_a_raw_file_is_read_from_its_preview(tmp_path, orientation, degrees, jpeg):
    preview = scene(1, (320, 240)).rotate(degrees, expand=True)
    path = write_dng(tmp_path / "a.DNG", preview=preview, jpeg=jpeg, orientation=orientation)
    assert list(walk(tmp_path).files) == ["a.DNG"]
    assert read(path, 200).size == (200, 150)
    assert difference(read(path, 200), scene(1)) < 4


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_raw_file_with_only_a_thumbnail_is_developed(tmp_path, in_memory):
    path = write_dng(tmp_path / "a.dng", preview=Image.new("RGB", (64, 48), "blue"), orientation=6)
    picture = read(path.read_bytes() if in_memory else path)
    red, green, blue = picture.getpixel((100, 100))
    assert picture.size == (384, 512)
    assert red > 2 * max(green, blue)
