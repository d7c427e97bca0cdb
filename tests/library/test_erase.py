import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import lancedb
import pytest
from typer.testing import CliRunner

from askrank.cli import app
from askrank.library.erase import Forgotten, forget
from askrank.library.scan import Scan
from askrank.media.sources import digest
from askrank.runtime.loop import run_sync
from askrank.values.errors import InputError, StoreError
from tests.fakes import ColourModel, fake_reranker
from tests.library.swatches import Colours, library, paint

PHOTOS = {"secret.png": "red", "trip/blue.png": "blue", "trip/green.png": "green"}


@pytest.fixture
def folder(tmp_path):
    return paint(tmp_path / "photos", PHOTOS, side=32)


def describe(folder, revision="1"):
    """Index and describe a folder. Returns the scan, and how many descriptions had to be written."""
    describer = ColourModel()
    scan = library(folder, Colours(revision), {"describer": describer}).scan(describe=True)
    return scan, len(describer.asked)


def traces_of(folder, name="secret.png", colour="red"):
    """Index the folder, and return the bytes that show one file to be stored: name, digest, vector, description."""
    describe(folder)
    [(_, span)] = run_sync(library(folder).aitems(name))
    return [name.encode(), digest(str(folder / name)).encode(), span.vectors.tobytes(), f"It is {colour}.".encode()]


def on_disk(home, traces):
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    return [trace in stored for trace in traces]


def names(home):
    tables = [lancedb.connect(index).open_table("files") for index in (home / "indexes").iterdir()]
    return {path.decode() for table in tables for path in table.to_arrow()["path"].to_pylist()}


@pytest.mark.parametrize("scanned_between", [True, False])
@pytest.mark.parametrize("new_place", ["", "2020/june"])
def test_a_file_that_is_deleted_after_its_folder_moved_is_erased(folder, home, scanned_between, new_place):
    traces, library_folder = traces_of(folder), folder.with_name("albums")
    assert all(on_disk(home, traces))
    moved = library_folder / new_place
    moved.parent.mkdir(parents=True, exist_ok=True)
    folder.rename(moved)
    if scanned_between:
        assert describe(library_folder) == (Scan(moved=3), 0)
    (moved / "secret.png").unlink()
    scan, described = describe(library_folder)
    assert (scan.removed, scan.added, described) == (1, 0, 0)
    assert not any(on_disk(home, traces))
    assert names(home) == {str(moved / "trip/blue.png"), str(moved / "trip/green.png")}


@pytest.mark.parametrize("spoil", [shutil.rmtree, lambda folder: paint(folder, {"secret.png": "white"})])
def test_a_copy_that_is_no_longer_there_holds_nothing_back(folder, home, spoil):
    traces, copy = traces_of(folder), shutil.copytree(folder, folder.with_name("copy"))
    describe(copy)
    spoil(folder)
    (copy / "secret.png").unlink()
    describe(copy)
    assert not any(on_disk(home, traces))


def test_a_deleted_file_leaves_every_encoders_index(folder, home):
    traces = traces_of(folder)
    describe(folder, revision="2")
    (folder / "secret.png").unlink()
    describe(folder)
    assert not any(on_disk(home, traces))
    assert describe(folder, revision="2") == (Scan(unchanged=2), 0)


def test_a_copy_in_another_encoders_index_keeps_its_description(folder):
    copy = shutil.copytree(folder, folder.with_name("copy"))
    describe(folder)
    describe(copy, revision="2")
    (folder / "secret.png").unlink()
    describe(folder)
    assert describe(copy, revision="2") == (Scan(unchanged=3), 0)


def test_a_folder_that_moved_loses_nothing_when_one_of_its_files_turns_up_elsewhere(folder):
    describe(folder)
    renamed = folder.rename(folder.with_name("renamed"))
    describe(paint(folder.with_name("other"), {"secret.png": "red"}, side=32))
    assert describe(renamed) == (Scan(moved=3), 0)


@pytest.mark.parametrize("exists", [True, False])
def test_forgetting_erases_a_folder_from_every_index_and_the_cache(folder, home, exists):
    traces, neighbour = traces_of(folder), paint(folder.with_name("photos2"), {"white.png": "white"})
    describe(folder, revision="2")
    describe(neighbour)
    if not exists:
        shutil.rmtree(folder)
    assert forget(folder) == Forgotten(files=3)
    assert not any(on_disk(home, [*traces, b"trip/"]))
    assert describe(neighbour) == (Scan(unchanged=1), 0)
    assert names(home) == {str(neighbour / "white.png")}
    assert (folder / "secret.png").exists() is exists


def test_forgetting_the_only_folder_leaves_an_index_that_works(folder, home):
    traces = traces_of(folder)
    forget(folder)
    assert not any(on_disk(home, [*traces, bytes(folder)]))
    assert describe(folder) == (Scan(added=3), 3)


def test_a_subfolder_is_forgotten_under_every_name_that_leads_to_it(folder, home):
    traces, other = traces_of(folder, "trip/blue.png", "blue"), folder.with_name("other")
    other.mkdir()
    (other / "link").symlink_to(folder / "trip")
    describe(other)
    assert forget(folder / "trip") == Forgotten(files=4)
    assert not any(on_disk(home, traces))
    assert names(home) == {str(folder / "secret.png")}


def test_a_folder_is_forgotten_by_a_new_name_that_no_scan_has_seen(folder, home):
    traces = traces_of(folder)
    forget(folder.rename(folder.with_name("renamed")))
    assert not any(on_disk(home, traces))


def test_forgetting_erases_what_rerank_left(folder, home):
    fake_reranker(recipe="visa").rerank("red", [folder / name for name in PHOTOS])
    assert on_disk(home, [b"It is red."]) == [True]
    forget(folder)
    with closing(sqlite3.connect(home / "cache.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM entries WHERE digest != ''").fetchone() == (0,)
    assert on_disk(home, [b"It is red."]) == [False]


def test_a_copy_in_another_folder_keeps_what_is_its_own(folder):
    other = paint(folder.with_name("other"), {"copy.png": "red"}, side=32)
    describe(folder)
    describe(other)
    assert forget(folder) == Forgotten(files=3, shared=1)
    assert describe(other) == (Scan(unchanged=1), 0)


def test_an_index_that_cannot_be_erased_is_an_error_once_the_rest_is_done(folder, home):
    describe(folder, revision="2")
    [marker] = home.rglob("format.json")
    traces = traces_of(folder)
    marker.write_text(json.dumps({"version": 99}))
    with pytest.raises(StoreError, match=r"unfinished.*newer askrank"):
        forget(folder)
    shutil.rmtree(marker.parent)
    assert not any(on_disk(home, traces))


def test_what_is_no_folder_is_refused(folder):
    for path in ("", folder / "secret.png"):
        with pytest.raises(InputError, match="not a folder"):
            forget(path)


def test_the_command_loads_no_model(folder, home):
    traces = traces_of(folder)
    program = "import sys; from askrank.cli import app; app(standalone_mode=False); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", program, "forget", "photos"]
    assert subprocess.check_output(command, cwd=folder.parent, text=True) == "Forgot 3 files in photos.\n"
    assert not any(on_disk(home, traces))
    assert "No index held" in CliRunner().invoke(app, ["forget", str(folder)]).stdout


@pytest.mark.parametrize("command", [["index", "photos"], ["search", "photos", "a red wall"]])
def test_commands_name_an_exclusion_that_matches_nothing(folder, monkeypatch, command):
    monkeypatch.setattr("askrank.Reranker", fake_reranker)
    monkeypatch.chdir(folder.parent)
    result = CliRunner().invoke(app, [*command, "--exclude", "photos/trip", "--exclude", "privat"])
    assert result.exit_code == 0
    assert result.stdout.count("Note: The exclusion") == result.stdout.count("'privat' matches nothing") == 1
    assert "trip" not in result.stdout
