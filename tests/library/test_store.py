import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import lancedb
import pytest

from askrank.library import scan
from askrank.library.store import Store
from askrank.values.errors import StoreError
from tests.library.swatches import Colours, index_of, library, many, paint

FILES = 96


@pytest.fixture
def folder(tmp_path):
    return many(tmp_path, FILES)


@pytest.fixture
async def unbroken(folder, tmp_path_factory, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("ASKRANK_HOME", str(tmp_path_factory.mktemp("other")))
        return await index_of(library(folder))


def start(folder):
    command = [sys.executable, "-m", "tests.library.swatches", folder]
    return subprocess.Popen(command, cwd=Path(__file__).parents[2], text=True, stdin=-1, stdout=-1)


def rows(home):
    [store] = (home / "indexes").iterdir()
    return [lancedb.connect(store).open_table(name).count_rows() for name in ("files", "spans")]


async def test_a_killed_scan_goes_on(folder, unbroken, home):
    with start(folder) as process:
        process.stdin.close()
        assert f"{FILES // 3}\n" in process.stdout
        process.kill()
    encoder = Colours()
    assert await index_of(library(folder, encoder)) == unbroken
    assert 0 < encoder.seen < FILES
    assert rows(home) == [FILES, FILES]


def test_two_processes_index_and_search_at_once(folder, unbroken, home):
    with start(folder) as first, start(folder) as second:
        assert first.stdout.readline() == second.stdout.readline() == "ready\n"
        first.stdin.close()
        second.stdin.close()
        assert [json.loads(process.stdout.readlines()[-1]) for process in (first, second)] == [unbroken, unbroken]
    assert rows(home) == [FILES, FILES]


async def test_a_scan_goes_on_after_writes_fail(folder, unbroken, monkeypatch):
    monkeypatch.setattr(scan, "COMMIT_FILES", 16)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill_disk(done, _):
        if done > FILES // 2:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))

    try:
        with pytest.raises(StoreError, match="disk is full"):
            await library(folder, progress=fill_disk).ascan()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    encoder = Colours()
    assert await index_of(library(folder, encoder)) == unbroken
    assert encoder.seen == FILES // 2


def test_forgetting_that_was_cut_short_is_done_by_the_next_scan(tmp_path, monkeypatch):
    shelf, digests = library(paint(tmp_path, {"red.png": "red", "blue.png": "blue"})), []
    shelf.scan()
    (tmp_path / "red.png").unlink()
    monkeypatch.setattr(shelf.reranker.cache, "forget", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        shelf.scan()
    monkeypatch.setattr(shelf.reranker.cache, "forget", digests.extend)
    assert shelf.scan() == scan.Scan(unchanged=1)
    assert len(digests) == 1


def test_a_content_that_another_process_drops_meanwhile_is_encoded_after_all(folder, monkeypatch):
    monkeypatch.setattr(Store, "known", lambda _, digests: set(digests))
    assert library(folder).scan() == scan.Scan(added=FILES)


def test_a_damaged_index_is_explained_and_can_be_deleted(folder, home):
    shelf = library(folder)
    shelf.scan()
    for path in home.rglob("*.lance/data/*"):
        path.write_bytes(b"damaged")
    with pytest.raises(StoreError, match="delete its folder"):
        shelf.scan()
    shutil.rmtree(home / "indexes")
    assert shelf.scan().added == FILES
