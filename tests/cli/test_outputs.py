"""No output option replaces anything but an earlier output of its own kind."""

import os
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

from askrank.training.tuning import check_adapter_folder
from askrank.values.errors import StoreError
from tests.fakes import fake_reranker

COMMANDS = [
    "eval queries.jsonl media --run",
    "eval queries.jsonl media --report",
    "eval queries.jsonl media --trace",
    "fit queries.jsonl media --out",
    "search media red --report",
    "search media red --trace",
    "rerank red media/red.png media/blue.png --report",
]


@pytest.fixture(autouse=True)
def desk(folder, labelled, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("their.run").write_text("q1 Q0 red.png 1 1 askrank\nq1 Q0 blue.png 2 0.5 bm25\n")
    Path("link").symlink_to("media/red.png")


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def work_done(home):
    return [path.name for path in home.iterdir()]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    "target", ["queries.jsonl", "media/red.png", "their.run", "link", "new/../link", "media", "queries.jsonl/below"]
)
def test_another_file_is_refused_before_any_work(run, home, command, target):
    before = contents(".")
    with pytest.raises(StoreError, match="Choose another"):
        run(*command.split(), target)
    assert contents(".") == before
    assert work_done(home) == []


@pytest.mark.parametrize("command", COMMANDS)
def test_the_same_name_works_again(run, command):
    for _ in range(2):
        run(*command.split(), "new/output")
        assert Path("new/output").stat().st_size


def test_an_empty_file_takes_weights(run):
    Path("made-by-mktemp").touch()
    run("fit", "queries.jsonl", "media", "--out", "made-by-mktemp")
    assert "red.png" in run("search", "media", "red", "--weights", "made-by-mktemp")


def test_an_earlier_run_is_kept_while_it_is_the_first_stage(run):
    run("eval", "queries.jsonl", "media", "--run", "first.run")
    os.link("first.run", "same.run")
    with pytest.raises(StoreError, match="is an input"):
        run("eval", "queries.jsonl", "media", "--first-stage", "first.run", "--run", "same.run")


def test_two_outputs_cannot_share_a_name(run, home):
    with pytest.raises(StoreError, match="is the run of this command"):
        run("eval", "queries.jsonl", "media", "--run", "out", "--trace", "media/../out")
    assert (work_done(home), Path("out").exists()) == ([], False)


def test_a_trace_in_python_is_refused_at_once():
    with pytest.raises(StoreError, match="no askrank trace"):
        fake_reranker(trace="queries.jsonl")


def test_a_trace_is_not_appended_to_a_file_that_took_its_place():
    reranker = fake_reranker(trace="trace.jsonl")
    reranker.rerank("red", ["media/red.png"])
    Path("trace.jsonl").write_text("my notes")
    with pytest.raises(StoreError, match="no askrank trace"):
        reranker.rerank("red", ["media/red.png"])
    assert Path("trace.jsonl").read_text() == "my notes"


@pytest.mark.parametrize("target", ["queries.jsonl", "other-tool", "other-manifest"])
def test_tuning_replaces_no_other_file(run, home, target):
    Path("other-tool").mkdir()
    save_file({"layer.lora_A": np.ones(2)}, "other-tool/adapter_model.safetensors")
    Path("other-manifest").mkdir()
    Path("other-manifest/adapter.json").write_text('{"name": "mine"}')
    with pytest.raises(StoreError, match="Choose another"):
        run("tune", "queries.jsonl", "media", "--out", target)
    assert work_done(home) == []


def test_tuning_goes_on_after_a_kill_between_its_two_files():
    Path("adapter").mkdir()
    save_file({"layer.lora_A": np.ones(2)}, "adapter/adapter_model.safetensors", {"producer": "askrank"})
    assert check_adapter_folder(Path("adapter")) == Path("adapter")


def test_exported_prompts_follow_no_link(run):
    Path("prompts").mkdir()
    Path("prompts/describe.txt").symlink_to("../media/new.png")
    assert "kept 1" in run("prompts", "export", "prompts", fakes=False)
    assert not Path("media/new.png").exists()
