import io
import unicodedata
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from askrank.display.terminal import safe_text, show_ranking
from askrank.trace.record import Run
from askrank.trace.terminal import show_run
from askrank.values.events import Failed
from tests.trace import runs

RANKING = runs.ranking()


def shown(show, value, encoding="utf-8", width=80, **options):
    """What was printed, with each run of spaces as one."""
    file = io.TextIOWrapper(io.BytesIO(), encoding)
    show(value, Console(file=file, width=width, color_system=None), **options)
    return " ".join(file.buffer.getvalue().decode().split())


def test_a_ranking_shows_moves_evidence_spans_and_problems():
    text = shown(show_ranking, RANKING)
    assert "1 ↑2 0.91 yes pets/cat.png yes a cat Uncertain green eyes yes whole query" in text
    assert "2 ↓1 0.34 no cup.png" in text
    assert "clip.mp4 0:00-0:01.5" in text
    assert text.count("Failed rocket.png: the server answered 500") == 1
    assert "Skipped broken.jpg: it is cut short Note: These weights" in text


def test_an_ascii_terminal_gets_no_arrows():
    assert "1 | +2 | 0.91" in shown(show_run, runs.run(RANKING), "ascii")


@pytest.mark.parametrize(
    ("changes", "nothing"),
    [
        ({"found": True}, False),
        ({"found": None}, False),
        ({"found": False}, True),
        ({"found": None, "results": (), "failed": ()}, True),
        ({"found": None, "results": ()}, False),
    ],
)
def test_nothing_matches_only_when_that_is_known(changes, nothing):
    assert ("Nothing matches" in shown(show_ranking, replace(RANKING, **changes))) == nothing


def test_a_run_shows_calls_drops_and_parts():
    text = shown(show_run, runs.run(RANKING))
    assert "3 calls, 120 tokens in, 6 out, 1 cached, 3 retries" in text
    assert "prompt Does it show a cat? reply yes log-odds +4.20" in text
    assert "dropped pets/cat.png: Does it show green eyes? -> Uncertain" in text
    assert "pets/cat.png 0.91 encoder 8.10 0.55 -0.25 check 2.50 0.67 +1.50" in text


def test_a_long_prompt_is_whole_only_in_full():
    prompt = " ".join(f"word{n}" for n in range(200))
    step = RANKING.steps[1]
    run = Run("", (replace(step, calls=(replace(step.calls[0], prompt=prompt),)),))
    assert prompt in shown(show_run, run, full=True)
    assert "word100" not in shown(show_run, run)


def test_a_run_without_a_ranking_says_why():
    assert "The run failed: no server" in shown(show_run, Run("", (*RANKING.steps, Failed("no server"))))
    assert "ends before the run did" in shown(show_run, Run("", RANKING.steps))


def test_markup_and_escapes_show_as_text():
    text = shown(show_run, runs.saying("[/b]:cat:{x}\x1b[2J\udce9"), width=200)
    assert text.count(r"[/b]:cat:{x}\x1b[2J\xe9") > 20
    assert "\x1b" not in text


@given(st.text(st.characters(categories=["Cc", "Cs", "Ll", "Ps"])))
def test_plain_text_holds_no_controls_or_surrogates(text):
    assert not {unicodedata.category(c) for c in safe_text(text).plain if c not in "\n\t"} & {"Cc", "Cs"}


def test_a_lone_leaders_signals_are_shown_though_they_have_no_part():
    leader = replace(RANKING[0], parts={}, signals={"likeness": 4.24})
    assert "likeness 4.24" in shown(show_run, runs.run(replace(RANKING, results=(leader,))))
