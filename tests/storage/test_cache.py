import json
import sqlite3
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from random import Random

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from askrank.storage.cache import VERSION, Cache, key_of
from askrank.values.errors import StoreError
from tests.library.full_disk import no_room


def run_sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def stored_bytes(home):
    return b"".join(file.read_bytes() for file in home.iterdir())


def description(number):
    return json.dumps({"text": f"Picture {number} shows a cat."}).encode()


def features(size):
    return safetensors.numpy.save({"features": np.ones(size, np.uint8)})


def version_1(home, values):
    """A cache as the first format has it: with a write-ahead log, and ordered by age alone."""
    with closing(sqlite3.connect(home / "cache.sqlite")) as db, db:
        db.executescript(
            """PRAGMA journal_mode = WAL; PRAGMA user_version = 1;
            CREATE TABLE entries (key TEXT PRIMARY KEY, digest TEXT, used REAL, checksum INTEGER, value BLOB);
            CREATE INDEX by_digest ON entries (digest); CREATE INDEX by_use ON entries (used);"""
        )
        rows = [(key, "photo", time.time(), zlib.crc32(value), value) for key, value in values.items()]
        db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", rows)


def closed_cache(count=1):
    cache = Cache(1)
    cache.put_many({str(number): b"value" * 1000 for number in range(count)})
    return cache.path


def test_values_outlive_the_instance():
    Cache(1).put_many({"a": b"one", "b": b""})
    assert Cache(1).get_many(["a", "b", "c"]) == [b"one", b"", None]


def test_keys_tell_their_parts_apart():
    assert len({key_of("ab", "c"), key_of("a", "bc"), key_of("a", 1), key_of("a", "1"), key_of("\ud83d")}) == 5


def test_a_size_of_zero_keeps_nothing(home):
    Cache(0).put("a", b"one")
    assert Cache(0).get("a") is None
    assert not list(home.iterdir())


def test_the_oldest_entries_make_room():
    cache = Cache(0.001)
    for number in range(300):
        cache.put(str(number), bytes(10_000))
    assert 800_000 < cache.usage()[1] <= 1_000_000
    assert (cache.get("0"), cache.get("299")) == (None, bytes(10_000))
    assert cache.path.stat().st_size < 1_100_000


@given(st.lists(st.integers(1, 150_000), max_size=12))
def test_features_never_push_out_a_description(sizes):
    cache, descriptions = Cache(0.0002), {f"text {number}": description(number) for number in range(20)}
    cache.clear()
    cache.put_many(descriptions)
    for number, size in enumerate(sizes):
        cache.put(f"features {number}", features(size))
    assert cache.get_many(list(descriptions)) == list(descriptions.values())
    assert cache.usage()[1] <= 200_000


def test_replies_make_room_for_each_other_once_nothing_cheaper_is_left():
    cache = Cache(0.0001)
    cache.put("features", features(10_000))
    for start in range(0, 2000, 100):
        cache.put_many({str(number): description(number) for number in range(start, start + 100)})
    assert cache.get_many(["features", "0", "1999"]) == [None, None, description(1999)]


def test_a_cache_of_version_1_opens_whole_and_keeps_its_descriptions_longest(home):
    values = {"text": description(0), "old features": features(50_000)}
    version_1(home, values)
    cache = Cache(0.0002)
    assert cache.get_many(list(values)) == list(values.values())
    for number in range(10):
        cache.put(str(number), features(50_000))
    assert cache.get_many(list(values)) == [description(0), None]


@pytest.mark.parametrize("migrated", [False, True])
def test_it_needs_no_shared_memory_which_a_network_file_system_lacks(home, migrated):
    if migrated:
        version_1(home, {"a": b"one"})
    cache = Cache(1)
    cache.put("b", b"two")
    assert [file.name for file in home.iterdir()] == ["cache.sqlite"]
    with closing(sqlite3.connect(cache.path)) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("delete",)


def test_an_old_entry_that_is_read_stays():
    cache = Cache(0.001)
    cache.put_many({str(number): bytes(10_000) for number in range(60)})
    run_sql(cache.path, "UPDATE entries SET used = used - 1e6")
    cache.get("0")
    cache.put_many({f"new {number}": bytes(10_000) for number in range(60)})
    assert [value is not None for value in cache.get_many(["0", "1"])] == [True, False]


def test_a_value_larger_than_the_cache_spares_the_others():
    cache = Cache(0.001)
    cache.put("small", b"one")
    cache.put("large", bytes(2_000_000))
    assert cache.get_many(["small", "large"]) == [b"one", None]


@pytest.mark.parametrize("damage", ["value = x'00'", "value = NULL", "value = 'text'", "checksum = NULL"])
def test_a_damaged_entry_is_missing_until_it_is_put_again(damage):
    run_sql(closed_cache(2), f"UPDATE entries SET {damage} WHERE key = '0'")
    cache = Cache(1)
    assert cache.get_many(["0", "1"]) == [None, b"value" * 1000]
    cache.put("0", b"again")
    assert cache.get("0") == b"again"


@pytest.mark.parametrize("keep", [0, 100, 4096, 20_000])
@pytest.mark.parametrize("junk", [0, 300_000])
def test_a_damaged_file_starts_afresh(keep, junk):
    path = closed_cache(50)
    path.write_bytes(path.read_bytes()[:keep] + Random(0).randbytes(junk))
    cache = Cache(1)
    assert cache.get("49") is None
    cache.put("49", b"again")
    assert Cache(1).get("49") == b"again"


def test_every_instance_follows_when_the_file_is_replaced(home):
    first, second = Cache(1), Cache(1)
    first.put("old", b"one")
    for file in home.iterdir():
        file.unlink()
    second.put("a", b"secret", "photo")
    assert first.get_many(["old", "a"]) == [None, b"secret"]
    first.forget(["photo"])
    assert second.get("a") is None


def test_a_newer_version_is_refused_untouched():
    path = closed_cache()
    run_sql(path, f"PRAGMA user_version = {VERSION + 1}")
    before = path.read_bytes()
    for use in (lambda c: c.get("0"), lambda c: c.put("a", b""), lambda c: c.forget(["d"]), Cache.clear):
        with pytest.raises(StoreError, match="newer askrank"):
            use(Cache(1))
    assert path.read_bytes() == before


def test_only_the_owner_can_read_it(home):
    cache = Cache(1)
    cache.put("a", b"one")
    assert {file.stat().st_mode & 0o777 for file in home.iterdir()} == {0o600}


@pytest.mark.parametrize("erase", [lambda cache: cache.forget(["private"]), Cache.clear])
def test_erased_bytes_are_gone_from_the_disk(home, erase):
    writer = Cache(1)
    writer.put_many({"short": b"a secret", "long": b"a secret" * 10_000}, "private")
    writer.put("short", b"a secret, again", "private")
    writer.put("other", b"kept", "public")
    assert b"secret" in stored_bytes(home)
    erase(Cache(1))
    assert b"secret" not in stored_bytes(home)
    assert writer.get_many(["short", "other"]) == [None, None if erase is Cache.clear else b"kept"]


def test_processes_and_threads_share_a_new_file():
    program = (
        "import sys; from askrank.storage.cache import Cache; cache = Cache(1); print(flush=True); input()\n"
        "for number in range(100): cache.put(f'{sys.argv[1]} {number}', bytes([number]) * 5000)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    others = [subprocess.Popen([sys.executable, "-c", program, name], **pipes) for name in "ab"]
    for other in others:
        other.stdout.readline()
    cache = Cache(1)
    with ThreadPoolExecutor(6) as pool:
        ends = [pool.submit(other.communicate, b"\n") for other in others]
        list(pool.map(lambda number: cache.put(f"c {number}", bytes([number]) * 5000), range(100)))
    assert [(end.exception(), other.returncode) for end, other in zip(ends, others, strict=True)] == [(None, 0)] * 2
    for name in "abc":
        assert cache.get_many([f"{name} {n}" for n in range(100)]) == [bytes([n]) * 5000 for n in range(100)]


def test_on_a_full_disk_it_is_still_read_and_keeps_nothing_new(caplog):
    run_sql(closed_cache(), "UPDATE entries SET used = used - 1e6")
    cache = Cache(1)
    with no_room(beyond=0):
        cache.put("a", b"one")
        cache.put("b", b"two")
        found = cache.get_many(["0", "a"])
    assert found == cache.get_many(["0", "a"]) == [b"value" * 1000, None]
    assert ["Cannot use the cache" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("old", [False, True])
def test_clearing_needs_no_room(home, old):
    version_1(home, {"0": b"value" * 1000}) if old else closed_cache(100)
    with no_room(beyond=0):
        Cache(1).clear()
        usage = Cache(1).usage()
    assert (usage, stored_bytes(home)) == ((0, 0), b"")


def test_erasing_that_fails_is_an_error():
    cache = Cache(1)
    cache.put("a", b"one", "photo")
    with no_room(beyond=0), pytest.raises(StoreError, match="Cannot use the cache"):
        cache.forget(["photo"])
    assert cache.get("a") == b"one"


def test_a_file_that_cannot_be_opened_is_an_empty_cache_that_cannot_be_erased(home):
    (home / "cache.sqlite").mkdir()
    cache = Cache(1)
    cache.put("a", b"one")
    assert cache.get("a") is None
    for erase in (cache.clear, lambda: cache.forget(["photo"])):
        with pytest.raises(StoreError, match="Cannot use the cache"):
            erase()
