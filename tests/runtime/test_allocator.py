import platform
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from askrank.tools.unloading import unload
from tests import tiny

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator is not glibc's")

PROGRAM = """
import asyncio, sys
from askrank.runtime import allocator

assert "torch" not in sys.modules
calls = []
allocator.GLIBC.mallopt = lambda *given: calls.append(given)

from askrank.tools.hf.model import TransformersModel
from askrank.values.settings import Settings

asyncio.run(TransformersModel(sys.argv[1], Settings(), "cpu").warm())
assert not calls
allocator.keep_freed_memory()
assert calls
"""


def test_the_allocator_is_tuned_only_when_that_is_asked_for(tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM, tiny.save("smolvlm", tmp_path)], check=True)


async def test_unloading_gives_back_memory_that_lies_between_what_is_still_used():
    pieces = [b"x" * 50_000 for _ in range(4000)]
    kept, back_end = pieces[::50], SimpleNamespace(weights=pieces)
    del pieces
    await unload(SimpleNamespace(first=1), ["first"])
    before = psutil.Process().memory_info().rss
    await unload(back_end, ["weights"])
    assert before - psutil.Process().memory_info().rss > 100e6
    assert kept
