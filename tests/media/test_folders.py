import os
import unicodedata
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank.media.exclusions import Exclusion
from askrank.media.folders import walk
from askrank.media.sources import digest
from askrank.values.errors import InputError


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"abc")


def without(folder, *patterns):
    return walk(folder, [Exclusion(pattern, os.path.realpath(folder)) for pattern in patterns])


def test_media_is_listed_and_housekeeping_is_not(tmp_path):
    wanted = {"a.JPG", 'trip/b\'s "café".Mov', "猫/c.heic", "d.jpg/e.png", os.fsdecode(b"\xff\xfe.png")}
    make(tmp_path, *wanted, "notes.txt", "jpg", "._a.JPG", ".git/a.png", "trip/@eaDir/a.jpg", "$RECYCLE.BIN/a.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    listing = walk(tmp_path)
    assert set(listing.files) == wanted
    assert listing.skipped == {"pipe.jpg": "not a regular file"}
    assert len({digest(str(tmp_path / name)) for name in listing.files}) == 1


def test_links(tmp_path):
    make(tmp_path, "root/z/a.jpg", "root-2/b.jpg", "beside.jpg")
    root = tmp_path / "root"
    targets = {"alias": "z", "z/loop": "..", "up": "..", "out": "../root-2", "out2": "../root-2", "in.jpg": "z/a.jpg"}
    for name, target in (targets | {"far.jpg": "../beside.jpg", "self.jpg": "self.jpg", "disk": "../gone"}).items():
        (root / name).symlink_to(target)
    (tmp_path / "entry").symlink_to("root")
    listing = walk(tmp_path / "entry")
    assert set(listing.files) == {"z/a.jpg", "in.jpg", "out/b.jpg", "far.jpg"}
    assert set(listing.skipped) == {"self.jpg", "disk", "up"}
    confined = walk(root, follow_links=False)
    assert set(confined.files) == {"z/a.jpg", "in.jpg"}
    leading_out = {name for name, reason in confined.skipped.items() if "leads out" in reason}
    assert leading_out == {"out", "out2", "far.jpg", "up", "disk"}


def test_a_link_to_a_hidden_folder_is_followed(tmp_path):
    make(tmp_path, ".store/a.jpg")
    (tmp_path / "album").symlink_to(".store")
    assert list(walk(tmp_path).files) == ["album/a.jpg"]


class Junction:
    """A directory entry as Windows gives one for a junction: a folder and no link, with a reparse tag."""

    def __init__(self, entry):
        self.name, self.path = entry.name, entry.path

    def is_symlink(self):
        return False

    def is_dir(self, follow_symlinks=True):
        return True

    def stat(self, follow_symlinks=True):
        return SimpleNamespace(st_reparse_tag=0xA0000003)


def test_a_junction_is_a_link(tmp_path, monkeypatch):
    make(tmp_path, "root/a.jpg", "private/b.jpg")
    (tmp_path / "root/junction").symlink_to(tmp_path / "private")
    scandir = os.scandir

    @contextmanager
    def as_on_windows(path):
        with scandir(path) as entries:
            yield [Junction(entry) if entry.name == "junction" else entry for entry in entries]

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", as_on_windows)
        following, confined = walk(tmp_path / "root"), walk(tmp_path / "root", follow_links=False)
    assert set(following.files) == {"a.jpg", "junction/b.jpg"}
    assert (list(confined.files), list(confined.skipped)) == (["a.jpg"], ["junction"])


def test_folders_that_swap_names_change_their_files_stamps(tmp_path):
    make(tmp_path, "x/a.jpg", "y/a.jpg")
    for name in "xy":
        os.utime(tmp_path / name / "a.jpg", (1, 1))
    before = walk(tmp_path).files
    for old, new in ("xz", "yx", "zy"):
        (tmp_path / old).rename(tmp_path / new)
    assert walk(tmp_path).files["x/a.jpg"] == before["y/a.jpg"] != before["x/a.jpg"]


def test_an_unreadable_folder_is_named(tmp_path, monkeypatch):
    make(tmp_path, "a.jpg", "locked/b.jpg")
    scandir = os.scandir

    # Injected, since permissions do not stop root.
    def refusing(path):
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        listing = walk(tmp_path)
    assert (list(listing.files), listing.skipped) == (["a.jpg"], {"locked": "Permission denied"})


def test_a_missing_root_is_an_error(tmp_path):
    with pytest.raises(InputError, match="unplugged"):
        walk(tmp_path / "unplugged")


@pytest.mark.parametrize(
    ("pattern", "hit", "miss"),
    [
        ("*.gif", "trip/a.GIF", "a.gift.png"),
        ("private", "2020/private/x/a.jpg", "privateer/a.jpg"),
        ("private/", "private/a.jpg", "a.jpg"),
        ("trip/raw", "trip/raw/a.jpg", "raw/a.jpg"),
        ("./raw", "raw/a.jpg", "trip/raw/a.jpg"),
        ("IMG*.png", "a/IMG_1.png", "IMG_2020/cat.png"),
        ("trip/**/a.jpg", "trip/a.jpg", "a.jpg"),
        ("**/raw/**", "raw/x/a.jpg", "draw/a.jpg"),
        ("20[!2]?", "2019/a.jpg", "2021/a.jpg"),
        ("scans [old]", "scans [old]/a.jpg", "scans/a.jpg"),
        ("trip/**.gif", "trip/x/a.gif", "x/a.gif"),
        ("Priv\u00e9", "Prive\u0301/a.jpg", "Prive/a.jpg"),
        ("Prive\u0301", "PRIV\u00c9/a.jpg", "Prive/a.jpg"),
        ("Priv?", "Prive\u0301/a.jpg", "Privy2/a.jpg"),
    ],
)
def test_exclusion(tmp_path, pattern, hit, miss):
    make(tmp_path, hit, miss)
    listing = without(tmp_path, pattern)
    assert (list(listing.files), listing.notes) == ([miss], [])


@pytest.mark.parametrize(
    "pattern",
    [
        *("p/private", "./p/private/", "p/trip/../private", "p/priv*", "p/private/*.jpg", "P/Private"),
        *("{here}/p/private", "{here}/p/private/**", "~/p/private", "entry/private", "entry/priv*", "shortcut"),
    ],
)
def test_an_exclusion_may_be_a_path(tmp_path, monkeypatch, pattern):
    make(tmp_path, "p/private/a.jpg", "p/trip/b.jpg")
    (tmp_path / "entry").symlink_to("p")
    (tmp_path / "shortcut").symlink_to("p/private")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    listing = without(Path("p"), pattern.format(here=tmp_path))
    assert (list(listing.files), listing.notes) == (["trip/b.jpg"], [])


def test_a_pattern_that_names_the_folder_itself_means_a_subfolder(tmp_path, monkeypatch):
    make(tmp_path, "p/p/a.jpg", "p/b.jpg")
    monkeypatch.chdir(tmp_path)
    assert list(without(Path("p"), "p").files) == ["b.jpg"]


def test_a_link_does_not_bring_back_what_is_excluded(tmp_path):
    make(tmp_path, "p/private/a.jpg", "p/b.jpg", "disk/secret/c.jpg", "disk/d.jpg")
    for name, target in {"alias": "private", "best.jpg": "private/a.jpg", "more": "../disk"}.items():
        (tmp_path / "p" / name).symlink_to(target)
    assert set(without(tmp_path / "p", "private", tmp_path / "disk/secret").files) == {"b.jpg", "more/d.jpg"}


def test_a_pattern_that_matches_nothing_is_named(tmp_path):
    make(tmp_path, "private/a.jpg", ".git/b.jpg", "c.jpg")
    listing = without(tmp_path, "privat", "private", "priv*", ".git", "")
    assert list(listing.files) == ["c.jpg"]
    assert [note.split(" matches nothing")[0] for note in listing.notes] == [
        "The exclusion 'privat'",
        "The exclusion ''",
    ]


@given(st.text(st.characters(exclude_characters="/\0", exclude_categories=["Cs"]), min_size=1), st.data())
def test_any_name_excludes_itself_however_its_accents_are_stored(name, data):
    forms = st.sampled_from(["NFC", "NFD"])
    typed, stored = (unicodedata.normalize(data.draw(forms), f"x{name}") for _ in range(2))
    assert Exclusion(typed, "/photos").matches(f"trip/{stored}", f"/photos/trip/{stored}")
