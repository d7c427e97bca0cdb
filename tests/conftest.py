import os
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

RELEASED = "6ce98b7"

os.environ["LANGGRAPH_STRICT_MSGPACK"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test has askrank's state to itself."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("ASKRANK_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def data():
    """The development data, which is not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the development data is not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with the released commit's files, from git's history."""
    folder, root = tmp_path_factory.mktemp("released"), Path(__file__).parents[1]
    archive = folder.with_suffix(".tar")
    if subprocess.run(["git", "archive", "--output", archive, RELEASED], cwd=root, check=False).returncode:
        pytest.skip(f"the released commit, {RELEASED}, is not in this copy's history")
    shutil.unpack_archive(archive, folder)
    return folder


@pytest.fixture(params=["current", "released"])
def manual(request):
    """The folder whose README, docs and examples are to be run with today's code."""
    return Path(__file__).parents[1] if request.param == "current" else request.getfixturevalue("released")
