"""Every example, and every Python block of docs/agents.md, today's and the released ones, with the real models."""

import re
import runpy
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.agents.scripted import ToolCaller

pytestmark = pytest.mark.models

ROOT = Path(__file__).parents[1]
PRINTS = {
    "subgraph": r"chelsea\.png\n.*Are its eyes open\? \w+",
    "faiss_store": r"\Acoffee\.png .*'match': True",
    "chroma_store": r"\Acoffee\.png .*'match': True",
    "prompt_swap": r"chelsea\.png .*Does this picture show a cat.*chelsea\.png Is a cat the main subject",
    "streaming": r"\Aparse_query.*shortlist.*answer.*fuse.*best: \S*chelsea\.png",
}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """One for all of them, so that each photo goes through the models once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASKRANK_HOME", str(folder := tmp_path_factory.mktemp("home")))
        patch.syspath_prepend(ROOT / "examples")
        yield folder
    sys.modules.pop("samples", None)


def test_no_example_is_left_out():
    assert {path.stem for path in (ROOT / "examples").glob("*.py")} - {"demo", "samples"} == {*PRINTS, "agent"}


@pytest.mark.parametrize("name", PRINTS)
def test_example(name, home, manual, capsys):
    runpy.run_path(str(manual / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(PRINTS[name], capsys.readouterr().out, re.DOTALL)


def test_agent(home, manual, capsys):
    runpy.run_path(str(manual / "examples" / "agent.py"))["main"](ToolCaller(arguments={"query": "a cat"}))
    assert 'ai: Found 1 confirmed match. Best first:\n1. "chelsea.png": match' in capsys.readouterr().out


def test_the_manual(home, manual):
    samples = import_module("samples")
    names = {
        "reranker": samples.reranker,
        "folder": samples.FOLDER,
        "photos": samples.PHOTOS,
        "chat_model": ToolCaller(arguments={"query": "a cat"}),
        "store": runpy.run_path(str(manual / "examples" / "faiss_store.py"))["store"],
    }
    for block in re.findall(r"```python\n(.*?)```", (manual / "docs" / "agents.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["documents"][0].metadata["source"].endswith("chelsea.png")
    assert names["ranking"][0].evidence[0].question == "Is there a cat?"
