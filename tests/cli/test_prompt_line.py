"""`askrank search` with no query."""

import json
import os
import select
import signal
import time

import psutil
import pytest

from askrank.values.errors import CallError, ModelError
from tests.cli.running import process
from tests.fakes import ColourModel, NamedModel

UP, LEFT = b"\x1b[A", b"\x1b[D"


@pytest.fixture
def terminal():
    """The user's end, and the program's."""
    ends = pytest.importorskip("pty").openpty()
    yield ends
    for end in ends:
        os.close(end)


@pytest.fixture
def breaks_on_green(monkeypatch):
    async def ask(self, requests, view=None):
        if view and any("green" in request.prompt for request in requests):
            raise CallError("The server is down.")
        return await ColourModel.ask(self, requests, view)

    monkeypatch.setattr(NamedModel, "ask", ask)


def wait_for_prompt(screen):
    shown = b""
    while b"Search (" not in shown:
        assert select.select([screen], [], [], 120)[0], shown
        shown += os.read(screen, 4096)


def wait_until_asleep(command):
    """Python's readline misses a signal that comes in the instant before it starts to wait for a key."""
    while psutil.Process(command.pid).status() != psutil.STATUS_SLEEPING:
        time.sleep(0.01)


def ask(command, screen, keys):
    wait_for_prompt(screen)
    os.write(screen, keys + b"\n")
    return json.loads(command.stdout.readline())["query"]


def test_arrow_keys_edit_the_line_while_results_go_to_a_pipe(folder, terminal):
    pytest.importorskip("readline")
    screen, own = terminal
    with process("search", folder, "--json", terminal=own, TERM="xterm") as command:
        try:
            assert ask(command, screen, b"rd" + LEFT + b"e") == "red"
            assert ask(command, screen, UP + b" wall") == "red wall"
        finally:
            command.kill()


def test_ctrl_c_leaves_the_report_and_a_working_terminal(folder, terminal, tmp_path):
    termios = pytest.importorskip("termios")
    screen, own = terminal
    before = termios.tcgetattr(own)
    words = ["search", folder, "--json", "--report", tmp_path / "run.html"]
    with process(*words, terminal=own, TERM="xterm") as command:
        try:
            ask(command, screen, b"a purple wall")
            wait_for_prompt(screen)
            wait_until_asleep(command)
            command.send_signal(signal.SIGINT)
            command.communicate(timeout=60)
        finally:
            command.kill()
    assert command.returncode == 130
    assert "a purple wall" in (tmp_path / "run.html").read_text()
    assert termios.tcgetattr(own) == before


def test_a_failed_query_does_not_end_the_program(run, folder, breaks_on_green):
    printed = run("search", folder, "--json", input="green\nblue\n")
    assert [json.loads(line)["query"] for line in printed.splitlines()] == ["blue"]


def test_a_failure_in_a_file_of_queries_leaves_the_report_of_those_before(run, folder, breaks_on_green, tmp_path):
    (tmp_path / "queries.txt").write_text("a blue wall\ngreen\n")
    with pytest.raises(ModelError, match="The server is down"):
        run("search", folder, "--queries", tmp_path / "queries.txt", "--report", tmp_path / "run.html")
    assert "a blue wall" in (tmp_path / "run.html").read_text()
