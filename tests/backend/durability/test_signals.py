"""Signals to the real command, in the middle of a tool's run."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from hwgen.cli.signals import stopping_cleanly
from tests.backend.durability.folders import outputs

# Like make and Yosys, it has a child of its own, which it does not stop when it is killed.
# That child does not even heed SIGTERM.
_SLOW_TOOL = """#!/bin/sh
case "$1" in --*[nv]) echo 99.9; exit;; esac
(trap '' TERM; exec sleep 600) &
echo $! > "$STARTED.new"; mv "$STARTED.new" "$STARTED"
wait
"""


@pytest.mark.parametrize(
    ("command", "tool", "number"),
    [("sim", "verilator", signal.SIGINT), ("synth", "yosys", signal.SIGTERM)],
)
def test_a_signal_stops_every_tool_quietly_and_loses_nothing(
    folder, tmp_path, command, tool, number
):
    before = outputs(folder)
    with stuck(tmp_path, tool, ["hwgen", command, folder]) as (process, grandchild):
        process.send_signal(number)
        assert process.communicate(timeout=120)[1] == b""
    assert process.returncode == 128 + number
    wait_until(lambda: has_ended(grandchild))
    assert outputs(folder) == before and not list(folder.glob("build/sim/compile-*"))


@pytest.mark.parametrize(
    ("arguments", "tool", "number"),
    [
        (["hwgen", "synth", "."], "yosys", signal.SIGKILL),
        (["flow", "synth"], "yosys", signal.SIGHUP),
        (["tb"], "verilator", signal.SIGKILL),
    ],
)
def test_tools_end_with_a_caller_that_cannot_clean_up(folder, tmp_path, arguments, tool, number):
    with stuck(tmp_path, tool, arguments, cwd=folder) as (process, grandchild):
        process.send_signal(number)
    wait_until(lambda: has_ended(grandchild))


def test_ctrl_z_pauses_the_tools_too(folder, tmp_path):
    with stuck(tmp_path, "yosys", ["hwgen", "synth", folder]) as (process, grandchild):
        process.send_signal(signal.SIGTSTP)
        both = (psutil.Process(process.pid), grandchild)
        wait_until(lambda: all(each.status() == psutil.STATUS_STOPPED for each in both))
        process.send_signal(signal.SIGCONT)
        wait_until(lambda: grandchild.status() != psutil.STATUS_STOPPED)
        process.send_signal(signal.SIGHUP)
    assert process.returncode == 128 + signal.SIGHUP
    wait_until(lambda: has_ended(grandchild))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def usual_signals():
    """A suite that runs in the background would hand on that it ignores these."""
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTSTP):
        signal.signal(number, signal.SIG_DFL)


@contextmanager
def stuck(tmp_path, tool, arguments, cwd=None):
    """A Python module's process, once it waits for `tool`, and that tool's child."""
    started = tmp_path / "started"
    for name in (tool, "make", "c++"):
        (tmp_path / name).write_text(_SLOW_TOOL)
        (tmp_path / name).chmod(0o755)
    path = f"{tmp_path}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        [sys.executable, "-B", "-m", *arguments],
        cwd=cwd,
        env={**os.environ, "PATH": path, "STARTED": str(started)},
        stderr=subprocess.PIPE,
        preexec_fn=usual_signals,
        process_group=0,
    ) as process:
        while not started.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        try:
            yield process, psutil.Process(int(started.read_text()))
        except BaseException:
            process.kill()
            raise


@pytest.fixture
def no_tools(monkeypatch):
    """The children of the tests' own process are not these tests' to stop."""
    monkeypatch.setattr("hwgen.cli.signals.signal_all", lambda number: None)


def test_an_error_that_the_interrupt_caused_is_not_reported(no_tools):
    with pytest.raises(SystemExit) as ending, stopping_cleanly():
        try:
            signal.raise_signal(signal.SIGTERM)
        except KeyboardInterrupt as error:
            raise ImportError("initialization failed") from error
    assert ending.value.code == 143


def test_an_interrupt_in_a_finalizer_is_not_lost(no_tools, capfd):
    class Component:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit), stopping_cleanly():
        Component()
        time.sleep(60)
    assert not capfd.readouterr().err
