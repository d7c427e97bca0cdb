import stat
from pathlib import Path

import pytest

from askrank import Settings
from askrank.values.errors import InputError
from askrank.values.settings import home


@pytest.fixture
def local(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "askrank.toml"


def test_keywords_win_over_a_preset_and_a_preset_over_the_file(local):
    local.write_bytes(b'\xef\xbb\xbfk = 7\r\nexplain = 2\r\nrecipe = "mmi"\r\n')
    settings = Settings.load(preset="paper", explain=3)
    assert (settings.k, settings.explain, settings.recipe) == (7, 3, "visa")


@pytest.mark.parametrize(("text", "message"), [("k = \n", "line 1"), ("kay = 3", "kay"), ("k = -1", "k:")])
def test_a_wrong_file_names_the_cause(local, text, message):
    local.write_text(text)
    with pytest.raises(InputError, match=message):
        Settings.load()


@pytest.mark.parametrize("value", ['["gpu"]', "{a = 1}", "3", '"fast"'])
def test_a_preset_must_be_one_known_name(local, value):
    local.write_text(f"preset = {value}")
    with pytest.raises(InputError, match=r"no preset .*askrank.toml.*gpu, paper"):
        Settings.load()


def test_a_fault_names_the_file_that_it_is_in(local):
    local.write_text("k = 0")
    with pytest.raises(InputError, match=r"k: .*\(in .*askrank.toml\); explain: [^(]*$"):
        Settings.load(explain=-1)


def test_a_tilde_that_names_no_user_is_part_of_the_name(local, monkeypatch):
    monkeypatch.setenv("ASKRANK_HOME", "~nouser")
    assert home() == Path("~nouser")
    (local.parent / "~nouser.toml").write_text('prompts = "~nouser"\nweights = "~nouser/w"\nadapter = "~"')
    settings = Settings.load(config="~nouser.toml")
    assert (settings.prompts, settings.weights, settings.adapter) == (Path("~nouser"), Path("~nouser/w"), Path.home())


def test_state_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("ASKRANK_HOME", str(tmp_path / "new"))
    assert stat.S_IMODE(home().stat().st_mode) == 0o700
