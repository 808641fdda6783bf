"""Runs the programs that build a simulator."""

import hashlib
import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from .plan import BenchError
from .processes import started

_POLL_SECONDS = 0.02


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def log_tail(text: str, lines: int = 15) -> str:
    return "\n".join("  " + line for line in text.strip().splitlines()[-lines:])


def tool_path(name: str, environment: Mapping[str, str]) -> Path:
    return Path(shutil.which(name, path=environment["PATH"]) or name).resolve()


def digest_of(tool: Path, *inputs: object) -> str:
    return hashlib.sha256(repr((tool, tool.stat().st_mtime, inputs)).encode()).hexdigest()[:16]


def run_tool(command: list[str], work: Path, environment: Mapping[str, str]) -> str:
    return run_tools([command], work, environment)[0]


def run_tools(
    commands: Sequence[list[str]], work: Path, environment: Mapping[str, str]
) -> list[str]:
    """What each printed. One runs on each core, and a failure or an interrupt ends them all."""
    running: list[subprocess.Popen[bytes]] = []
    with ExitStack() as stack:
        logs = [stack.enter_context(tempfile.TemporaryFile(dir=work)) for _ in commands]

        def printed(number: int) -> str:
            logs[number].seek(0)
            return logs[number].read().decode(errors="replace")

        while True:
            statuses = [process.poll() for process in running]
            for number, status in enumerate(statuses):
                if status:
                    name, says = Path(commands[number][0]).name, log_tail(printed(number))
                    raise BenchError(f"The simulator did not build. {name} says:\n{says}")
            if len(running) < len(commands) and statuses.count(None) < cores():
                command, log = commands[len(running)], logs[len(running)]
                tool = started(command, cwd=work, env=environment, stdout=log, stderr=log)
                running.append(stack.enter_context(tool))
            elif None in statuses:
                time.sleep(_POLL_SECONDS)
            else:
                return [printed(number) for number in range(len(commands))]
