import base64
import gc
import hashlib
import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from PIL import Image

from askrank.media import sources
from askrank.media.read import read_frames
from askrank.media.sources import digest, open_source, reference
from askrank.values.candidate import Candidate
from askrank.values.errors import MediaError
from tests.media.clips import difference, scene


@pytest.fixture
def photo(tmp_path):
    path = tmp_path / 'it\'s a "café" #1 猫?.png'
    scene(1).save(path)
    return path


def content(source):
    with open_source(source) as file:
        return file.read()


def test_paths_become_absolute(photo, monkeypatch):
    monkeypatch.chdir(photo.parent)
    monkeypatch.setenv("HOME", str(photo.parent))
    for media in (photo, str(photo), photo.name, Path(photo.name), f"~/{photo.name}", photo.as_uri()):
        assert reference(Candidate(media)) == str(photo)


def test_content_in_any_form(photo):
    data = photo.read_bytes()
    text = base64.b64encode(data).decode()
    uri = f"data:image/png;base64,{text}"
    wrapped, url_safe = base64.encodebytes(data).decode(), base64.urlsafe_b64encode(data).decode().rstrip("=")
    for media in (data, text, wrapped, url_safe, uri, lambda: data, lambda: photo, lambda: text):
        candidate = Candidate(media)
        source = reference(candidate)
        assert source.startswith("memory:") and source == reference(candidate)
        assert digest(source) == hashlib.sha256(data).hexdigest()
    assert content(uri) == data


def test_a_pil_picture_is_turned_upright_and_left_as_it_was():
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = 6
    scene(1).rotate(90, expand=True).save(file, "PNG", exif=exif)
    candidate = Candidate(Image.open(file))
    assert difference(read_frames(reference(candidate), (), 96)[0], scene(1)) == 0
    assert candidate.media.size == (64, 96)


def test_a_missing_file_is_not_taken_for_base64():
    with pytest.raises(MediaError, match="No such file"):
        content(reference(Candidate("/nowhere/photos/holiday/summer/frames/frame00001")))


@pytest.mark.parametrize("fails", [False, True])
def test_a_loader_is_called_once_and_late(fails):
    calls = []

    def load():
        calls.append(1)
        if fails:
            raise KeyError("lost")
        return b"content"

    candidate = Candidate(load)
    source = reference(candidate)
    assert not calls
    with ThreadPoolExecutor(4) as pool:
        futures = [pool.submit(content, source) for _ in range(8)]
    if fails:
        assert all(isinstance(f.exception(), MediaError) and "lost" in str(f.exception()) for f in futures)
    else:
        assert {future.result() for future in futures} == {b"content"}
    assert calls == [1]


def test_memory_goes_with_the_candidate():
    candidate = Candidate(b"content")
    source = reference(candidate)
    assert content(source) == b"content"
    del candidate
    gc.collect()
    with pytest.raises(MediaError, match="gone"):
        content(source)


@pytest.mark.parametrize("media", [None, 3, "", "a\0b", "data:image/png;base64,%%%", "x" * 5001, lambda: None])
def test_anything_else_is_a_media_error(media):
    candidate = Candidate(media)
    source = reference(candidate)
    with pytest.raises(MediaError):
        read_frames(source, (), 64)


def test_a_pipe_does_not_hang(tmp_path):
    os.mkfifo(tmp_path / "a.jpg")
    with pytest.raises(MediaError, match="not a regular file"):
        digest(str(tmp_path / "a.jpg"))


def test_the_digest_follows_a_change_that_keeps_size_and_time(tmp_path):
    path = tmp_path / "a.jpg"
    path.write_bytes(b"one")
    before = path.stat()
    assert digest(str(path)) == hashlib.sha256(b"one").hexdigest()
    path.write_bytes(b"two")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert digest(str(path)) == hashlib.sha256(b"two").hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "a.jpg").write_bytes(b"content")
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/to-ftp":
                super().do_GET()
                return
            self.send_response(302)
            self.send_header("Location", f"ftp://127.0.0.1:{self.server.server_port}/a.jpg")
            self.end_headers()

        def log_message(self, *_):
            requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{http.server_port}", requests
        http.shutdown()


@pytest.mark.parametrize("lazy", [False, True])
def test_a_url_is_fetched_only_if_allowed(server, lazy):
    address, requests = server
    candidate = Candidate((lambda: f"{address}/a.jpg") if lazy else f"{address}/a.jpg")
    allowed = reference(candidate, fetch_urls=True)
    with pytest.raises(MediaError, match="set fetch_urls"):
        content(reference(candidate))
    assert not requests
    assert content(allowed) == content(allowed) == b"content"
    assert requests == ["/a.jpg"]


@pytest.mark.parametrize(
    ("name", "reason"), [("a.jpg", "download it"), ("missing.jpg", "404"), ("to-ftp", "only http")]
)
def test_a_failed_download_is_named(server, monkeypatch, name, reason):
    monkeypatch.setattr(sources, "MAX_DOWNLOAD_BYTES", 3)
    candidate = Candidate(f"{server[0]}/{name}")
    with pytest.raises(MediaError, match=reason):
        content(reference(candidate, fetch_urls=True))


def test_a_url_may_hold_spaces_accents_and_a_login(server, tmp_path):
    (tmp_path / "my café.jpg").write_bytes(b"coffee")
    address = server[0].replace("//", "//me:sesame@")
    found, missing = Candidate(f"{address}/my café.jpg"), Candidate(f"{address}/missing.jpg")
    assert content(reference(found, fetch_urls=True)) == b"coffee"
    with pytest.raises(MediaError, match="404") as caught:
        content(reference(missing, fetch_urls=True))
    assert "sesame" not in str(caught.value)
