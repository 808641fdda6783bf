"""What a command shows while it works, on a terminal and in a pipe."""

import re

import pytest

from hwgen.cli import terminal


@pytest.fixture
def shown(monkeypatch, capfd):
    def show(steps, *, on_terminal):
        monkeypatch.setenv("TTY_COMPATIBLE", str(int(on_terminal)))
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.delenv("FORCE_COLOR", raising=False)
        if on_terminal:
            monkeypatch.setenv("FORCE_COLOR", "1")
        with terminal.attached(), terminal.progress_bar() as progress:
            for step in steps:
                progress(*step)
        return capfd.readouterr()

    return show


def test_a_terminal_shows_work_before_the_first_step_and_after_the_last_unit(shown):
    assert "Starting" in shown([], on_terminal=True).err
    output = shown([("Simulating", 8, 8)], on_terminal=True)
    assert re.search(r"Simulating.*99%", output.err) and not output.out


def test_a_pipe_gets_nothing(shown):
    assert shown([("Simulating", 1, 8)], on_terminal=False) == ("", "")
