import os
from pathlib import Path

import pytest
from hypothesis import settings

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
