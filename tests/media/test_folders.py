import os

import pytest

from askrank.media.folders import excluded, walk
from askrank.media.sources import digest
from askrank.values.errors import InputError


def make(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"abc")


def test_media_is_listed_and_housekeeping_is_not(tmp_path):
    wanted = {"a.JPG", 'trip/b\'s "café".Mov', "猫/c.heic", "d.jpg/e.png", os.fsdecode(b"\xff\xfe.png")}
    make(tmp_path, *wanted, "notes.txt", "jpg", "._a.JPG", ".git/a.png", "trip/@eaDir/a.jpg", "$RECYCLE.BIN/a.jpg")
    os.mkfifo(tmp_path / "pipe.jpg")
    listing = walk(tmp_path)
    assert listing.files == {name: (3, (tmp_path / name).stat().st_mtime_ns) for name in wanted}
    assert not listing.unreadable and not listing.links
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
    assert listing.links == {"out/b.jpg", "far.jpg"}
    assert set(listing.unreadable) == {"self.jpg", "disk"}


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
    assert (list(listing.files), listing.unreadable) == (["a.jpg"], {"locked": "Permission denied"})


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
    ],
)
def test_exclusion(tmp_path, pattern, hit, miss):
    make(tmp_path, hit, miss)
    assert excluded(hit, [pattern]) and not excluded(miss, [pattern])
    assert list(walk(tmp_path, [pattern]).files) == [miss]
