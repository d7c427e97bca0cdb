import json

import pytest
from typer.testing import CliRunner

from askrank.cli import app
from askrank.tools.registry import BACKENDS
from tests.cli.running import FAKES
from tests.fakes import COLOURS, swatches


@pytest.fixture
def folder(tmp_path):
    swatches(tmp_path / "media")
    return tmp_path / "media"


@pytest.fixture
def labelled(tmp_path):
    lines = [{"query": f"{word} {colour}", "relevant": [f"{colour}.png"]} for colour in COLOURS for word in "abcd"]
    (tmp_path / "queries.jsonl").write_text("\n".join(map(json.dumps, lines)))
    return tmp_path / "queries.jsonl"


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setitem(BACKENDS["model"], "fake", "tests.fakes:NamedModel")
    monkeypatch.setitem(BACKENDS["encoder"], "fake", "tests.fakes:NamedEncoder")

    def invoke(*words, fakes=True, input=None):
        result = CliRunner().invoke(app, [*map(str, words), *FAKES * fakes], input=input, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return invoke
