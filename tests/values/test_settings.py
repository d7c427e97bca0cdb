import stat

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


@pytest.mark.parametrize(
    "text", ["trust_remote_code = true", 'places.model = "example.org:11434"', "fetch_urls = true"]
)
def test_a_file_that_was_not_named_cannot_run_code_or_reach_out(local, text):
    local.write_text(text)
    with pytest.raises(InputError, match="--config"):
        Settings.load()
    assert Settings.load(config=local) != Settings()


def test_state_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("ASKRANK_HOME", str(tmp_path / "new"))
    assert stat.S_IMODE(home().stat().st_mode) == 0o700
