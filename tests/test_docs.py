"""The manual's examples, run as a reader would, in a folder with a few photos."""

import json
import re
import shlex
import shutil
from importlib.resources import files
from pathlib import Path

import pytest
from typer.testing import CliRunner

from askrank import Settings
from askrank.cli import app
from askrank.prompts.loader import Prompts
from askrank.tools.registry import BACKENDS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """Shared, so that each photo goes through the models once."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture
def desk(tmp_path, monkeypatch, home, state):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("ASKRANK_HOME", str(state))
    monkeypatch.setitem(BACKENDS, "model", dict(BACKENDS["model"]))
    Path("photos").mkdir()
    for name in ("chelsea.png", "coffee.png", "rocket.jpg"):
        shutil.copy(str(files("skimage") / "data" / name), "photos")
    Path("queries.jsonl").write_text(json.dumps({"query": "a cat", "relevant": ["chelsea.png"]}))
    return tmp_path


def run_python(page):
    """A block that starts with a file's name is saved as that file."""
    names = {}
    for block in blocks(page, "python"):
        if file := re.match(r"# (\w+\.py)\n", block):
            Path(file[1]).write_text(block)
        else:
            exec(block, names)
    return names


@pytest.mark.models
@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/prompts.md", "docs/library.md"])
def test_python_examples(desk, page):
    assert run_python(page).keys() & {"ranking", "reranker"}


def test_a_back_end_and_a_signal_can_be_added_from_outside_the_package(desk):
    ranking = run_python("docs/architecture.md")["ranking"]
    assert (ranking.models["model"], ranking.weights["png"]) == ("brightness:90@1", 5)


@pytest.mark.models
@pytest.mark.parametrize("page", ["docs/command-line.md", "docs/prompts.md"])
def test_commands(desk, page):
    for line in blocks(page, "sh")[0].splitlines():
        result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
        assert result.exit_code == 0, line


@pytest.mark.parametrize("page", ["docs/settings.md", "docs/models.md"])
def test_settings_files(desk, page):
    Path("named.toml").write_text(blocks(page, "toml")[0])
    assert Settings.load(config="named.toml").model != Settings().model


def test_every_setting_and_prompt_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in (*Settings.model_fields, *Prompts().texts) if not re.search(f"`{name}[`.]", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
