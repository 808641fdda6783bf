"""Starts programs so that they, and all that they start, end when their caller does.

Each gets a process group, led by a guard that reads a pipe from this process. However this process
ends, the system closes the pipe, and the guard ends the group. Windows has no such groups, so there
a program outlives a caller that is killed outright.

Emitted folders have copies of this file, so it needs only Python's own library.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

# A program has a second to remove its scratch files.
_GUARD = "trap '' HUP INT TERM TSTP; read -r _; kill -TERM 0; sleep 1; kill -KILL 0"
_groups: set[int] = set()


@contextmanager
def started(command: Sequence[Any], **options: Any) -> Iterator[subprocess.Popen[Any]]:
    """As `subprocess.Popen`, with no input by default. Leaving the block ends what still runs."""
    options.setdefault("stdin", subprocess.DEVNULL)
    with ExitStack() as stack:
        if hasattr(os, "killpg"):
            group = stack.enter_context(_guarded_group())
            process = stack.enter_context(subprocess.Popen(command, **options, **_joining(group)))
            stack.callback(process.kill)  # it may have left the group
            stack.callback(_signal, group, signal.SIGKILL)
        else:
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(_end_tree, process)
        yield process


def run(command: Sequence[Any], **options: Any) -> subprocess.CompletedProcess[str]:
    """Runs a program to its end, and gives what it printed as text."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with started(command, encoding="utf-8", errors="replace", **pipes, **options) as process:
        output, errors = process.communicate()
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def signal_all(number: int) -> None:
    """Passes a signal on to the programs of all threads, which the terminal's do not reach."""
    for group in list(_groups):
        _signal(group, number)


@contextmanager
def _guarded_group() -> Iterator[int]:
    with subprocess.Popen(
        ["/bin/sh", "-c", _GUARD],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        **_joining(0),
    ) as guard:
        try:
            _groups.add(guard.pid)
            yield guard.pid
        finally:
            _groups.discard(guard.pid)
            _signal(guard.pid, signal.SIGKILL)


def _joining(group: int) -> dict[str, Any]:
    if sys.version_info < (3, 11):  # noqa: UP036 - a folder's Makefile may run an older Python
        return {"preexec_fn": partial(os.setpgid, 0, group)}
    return {"process_group": group}


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS says the latter of ended ones
        os.killpg(group, number)


def _end_tree(process: subprocess.Popen[Any]) -> None:
    if process.poll() is None:
        with suppress(OSError):
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
        process.kill()
