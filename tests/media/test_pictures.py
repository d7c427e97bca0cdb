import io
import struct
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageDraw

from askrank.media import pixels
from askrank.media.read import Span, is_video, key_times, read_frames, read_spans, thumbnail
from askrank.media.sources import reference
from askrank.values.candidate import Candidate
from askrank.values.errors import MediaError
from tests.media.clips import difference, scene

FORMATS = ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP", "JPEG2000", "HEIF"]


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


@pytest.mark.parametrize("format", FORMATS)
def test_a_format_is_known_by_content_and_refused_when_cut_off(tmp_path, format):
    path, content = tmp_path / "wrong.MP4", saved(scene(1), format)
    path.write_bytes(content)
    assert not is_video(str(path))
    assert key_times(str(path), frames=4) == ()
    assert difference(read(path), scene(1)) < 4
    with pytest.raises(MediaError, match="cut off"):
        read(content[: len(content) * 3 // 4])


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "AVIF", "TIFF", "HEIF"])
def test_orientation_is_applied_once(format):
    exif = Image.Exif()
    exif[274] = 6
    content = saved(scene(1).rotate(90, expand=True), format, exif=exif.tobytes())
    assert read(content, 48).size == (48, 32)
    assert difference(read(content), scene(1)) < 4


def test_damaged_metadata_is_ignored():
    assert difference(read(saved(scene(1), "JPEG", exif=b"Exif\0\0nonsense", icc_profile=b"junk")), scene(1)) < 4


@pytest.mark.parametrize(("mode", "format"), [("CMYK", "JPEG"), ("P", "PNG"), ("L", "JPEG"), ("LA", "PNG")])
def test_modes(mode, format):
    picture = scene(2).convert(mode)
    assert difference(read(saved(picture, format)), picture.convert("RGB")) < 3


@pytest.mark.parametrize(("scale", "kind"), [(257, "<u2"), (257, ">u2"), (16, "<u2"), (1 / 255, "f4"), (257, "i4")])
def test_deep_grey_is_scaled(scale, kind):
    grey = scene(2).convert("L")
    deep = Image.fromarray((np.asarray(grey, dtype=float) * scale).astype(kind))
    assert difference(read(saved(deep, "TIFF")), grey.convert("RGB")) < 2


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    red, _, blue = read(saved(Image.new("RGB", (40, 40), "red"), "PNG", icc_profile=swapped)).getpixel((9, 9))
    assert red < 10 and blue > 245


@pytest.mark.parametrize("ink", ["black", "white"])
@pytest.mark.parametrize("format", ["PNG", "GIF", "WEBP"])
def test_artwork_on_a_clear_ground_stays_visible(ink, format):
    art = Image.new("RGBA", (64, 64))
    ImageDraw.Draw(art).rectangle((16, 16, 48, 48), ink)
    grey = read(saved(art, format)).convert("L")
    assert abs(grey.getpixel((32, 32)) - grey.getpixel((2, 2))) > 200


@pytest.mark.parametrize("format", ["TIFF", "MPO", "WEBP"])
def test_several_pages_are_one_picture(tmp_path, format):
    path = tmp_path / "pages"
    scene(1).save(path, format, save_all=True, append_images=[scene(2)])
    (span,) = read_spans(str(path), 224, frames=8, longest=30)
    assert span == Span(None, None, (), span.frames)
    assert difference(span.frames[0], scene(1)) < 4


@given(st.integers(1, 3000), st.integers(1, 100), st.booleans(), st.integers(32, 600))
def test_any_shape_suits_a_vision_model(long, short, tall, side):
    size = read(Image.new("RGB", (short, long) if tall else (long, short)), side).size
    assert min(size) >= 32
    assert max(size) <= min(side, 20 * min(size), max(long, short, 32))


def test_spans_keep_the_shorter_side(tmp_path):
    scene(1, (1600, 800)).save(tmp_path / "a.jpg")
    (span,) = read_spans(str(tmp_path / "a.jpg"), 224, frames=8, longest=30)
    assert span.frames[0].size == (448, 224)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("mode", "format", "options"), [("L", "JPEG", {}), ("1", "TIFF", {"compression": "packbits"})])
def test_200_megapixels_are_ordinary(mode, format, options):
    limit = Image.MAX_IMAGE_PIXELS
    assert read(saved(Image.new(mode, (16320, 12240)), format, **options)).size == (512, 384)
    assert limit == Image.MAX_IMAGE_PIXELS


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "WEBP", "AVIF", "TIFF", "BMP", "JPEG2000", "PPM"])
def test_pillows_limit_holds_for_the_host_alone(format, monkeypatch):
    content = saved(scene(1), format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read(content).size == scene(1).size
    with pytest.raises(Image.DecompressionBombError):
        Image.open(io.BytesIO(content))


def test_the_hosts_other_threads_keep_pillows_limit_during_a_read(monkeypatch):
    file = io.BytesIO(saved(scene(1), "JPEG"))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    with ThreadPoolExecutor() as pool:
        reading = threading.Event()
        opened = pool.submit(lambda: reading.wait() and Image.open(file))
        with pixels.own_limit():
            reading.set()
            assert isinstance(opened.exception(), Image.DecompressionBombError)


def test_too_many_pixels_are_refused_from_the_header():
    content = saved(scene(1), "PNG")
    header = b"IHDR" + struct.pack(">II", 30000, 30000) + content[24:29]
    with pytest.raises(MediaError, match="30000 x 30000 pixels is over the limit"):
        read(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


@pytest.mark.parametrize(("content", "reason"), [(b"", "empty"), (b"<html>Not found</html>", "not a picture or video")])
def test_other_files_are_named(content, reason):
    with pytest.raises(MediaError, match=reason):
        read(content)


def test_a_thumbnail_holds_no_metadata(tmp_path):
    exif = Image.Exif()
    exif[315] = "private"
    scene(1, (900, 600)).save(tmp_path / "a.jpg", exif=exif, comment="private")
    content = thumbnail(str(tmp_path / "a.jpg"), None)
    assert Image.open(io.BytesIO(content)).size == (256, 171)
    assert b"private" not in content


def test_every_sample_file_is_read(data):
    for path in (data / "formats/media").iterdir():
        assert is_video(str(path)) == (path.suffix in (".webm", ".mov") or path.name == "iss634.gif"), path
        (span,) = read_spans(str(path), 64, frames=2, longest=30)
        assert {frame.mode for frame in span.frames + read_frames(str(path), span.times, 64)} == {"RGB"}, path


def test_all_eight_orientations_agree(data):
    first, *others = (read(data / f"formats/media/exif_orientation_{n}.jpg", 128) for n in range(1, 9))
    assert all(other.size == first.size and difference(other, first) < 3 for other in others)
