import json
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from askrank.trace.record import TraceFile, read_trace
from askrank.values.candidate import Candidate
from askrank.values.errors import StoreError
from askrank.values.events import Failed, Finished, Started
from askrank.values.ranking import Ranking, Result
from askrank.values.steps import Call, Step
from tests.trace import runs

RUN = runs.run(runs.ranking())


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.jsonl"


def write(path, *events):
    trace = TraceFile(path)
    for event in events:
        trace.write("first", event)
    return path.read_text()


def test_a_run_comes_back_with_its_steps_written_once_and_no_candidates(path):
    ranking = replace(RUN.ranking, candidates=(Candidate(b"pixels", id="held"),))
    text = write(path, *runs.run(ranking).events)
    assert read_trace(path) == [RUN]
    assert read_trace(path)[0].ranking.steps == ranking.steps
    assert text.count("drop_uncertain") == 1
    assert "held" not in text
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_version_1_trace_opens():
    """The file stands for users' traces. Never write it anew."""
    (run,) = read_trace(Path(__file__).with_name("version-1.jsonl"))
    assert (run.id, run.events[:-1]) == (RUN.id, RUN.events[:-1])
    assert replace(run.ranking, results=()) == replace(RUN.ranking, results=())
    for read, written in zip(run.ranking, RUN.ranking, strict=True):
        assert (read.skeletons, read.regions) == (written.skeletons, written.regions)
        assert replace(read, details={}) == replace(written, details={})
    assert run.ranking.steps == RUN.steps


@given(st.text(st.characters(exclude_characters=":=", exclude_categories=["Cs"])) | st.just("caf\udce9\n.jpg"))
def test_any_text_comes_back(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("text") / "run.jsonl"
    write(path, *runs.saying(text).events)
    assert read_trace(path) == [runs.saying(text)]


def test_an_infinite_value_is_strict_json(path):
    step = Step("answer", 0.0, 0.0, calls=(Call("model", "likelihood", "", "", -math.inf),))
    json.loads(write(path, step), parse_constant=pytest.fail)
    assert read_trace(path)[0].steps == (step,)


def test_concurrent_runs_stay_apart(path):
    trace = TraceFile(path)
    many = [runs.run(replace(RUN.ranking, query=str(n)), str(n)) for n in range(16)]
    with ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda run: [trace.write(run.id, event) for event in run.events], many))
    assert sorted(read_trace(path), key=lambda run: int(run.id)) == many


def test_a_failed_run_keeps_its_steps(path):
    write(path, *RUN.events[:3], Failed("the server is down"))
    (run,) = read_trace(path)
    assert (len(run.steps), run.ranking, run.error) == (2, None, "the server is down")


def test_a_cut_off_last_line_is_left_out(path):
    path.write_text(write(path, *RUN.events)[:-40])
    assert read_trace(path)[0].events == RUN.events[:-1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"askrank_trace":2}\n', "version 2"),
        ('{"askrank_trace":1,"run":"a","event":"step","node":[]}\n', "line 1"),
        ('{"askrank_trace":1,"run":"a","event":"failed","error":""}\n[]\n', "line 2"),
        ('{"query": "a cat"}\n', "no askrank trace"),
    ],
)
def test_what_cannot_be_read_is_refused(path, text, message):
    path.write_text(text)
    with pytest.raises(StoreError, match=message):
        read_trace(path)


@pytest.mark.parametrize("older", ["", '{"askrank_trace":1,"run":"old"}\n'])
def test_an_older_trace_is_replaced_and_made_private(path, older):
    path.write_text(older)
    path.chmod(0o644)
    assert "old" not in write(path, Failed("new"))
    assert path.stat().st_mode & 0o777 == 0o600


def test_another_file_is_never_replaced(path):
    path.write_text('{"query": "my annotations"}\n')
    trace = TraceFile(path)
    for event in RUN.events[:2]:
        with pytest.raises(StoreError, match="no askrank trace"):
            trace.write("first", event)
    assert path.read_text() == '{"query": "my annotations"}\n'


def test_no_secret_is_written(path, monkeypatch):
    monkeypatch.setenv("EXAMPLE_API_KEY", 'SECRET"in-the-environment')
    url = "https://me:SECRET@example.org/v1?signed=SECRET"
    text = write(
        path,
        Started("a cat", 0.0, {"places": {"model": url, "writer": "me:SECRET@example.org:11434"}}),
        Step("answer", 0.0, 0.0, url, {url: [url]}, error='wrong key SECRET"in-the-environment'),
        Finished(Ranking("a cat", (Result(url, 1, 1, 1.0, source=url),))),
        Failed(f"Cannot reach {url}."),
    )
    assert "SECRET" not in text
    assert "example.org/v1" in text
