from functools import cache

import pytest

from tests import tiny


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    """From an architecture's name to the folder of its tiny model."""
    return cache(lambda architecture: tiny.save(architecture, tmp_path_factory.mktemp(architecture)))
