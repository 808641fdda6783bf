"""Processes that take pickled calls over a pipe, and are kept for the next call.

multiprocessing would run the caller's main script again, and one crash would end all its calls.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hwgen.support.errors import HwgenError
from hwgen.support.processes import started
from hwgen.support.workers.parcel import Parcel

_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_SECONDS_TO_END = 5
# Not through PYTHONPATH, which would reach the other Pythons that tools bring along.
_START = "import sys; sys.path[:] = sys.argv[2:]; import hwgen.support.workers.child as c; c.main()"


@dataclass(frozen=True)
class Reply:
    """What a call returned or else raised, and the warnings that it logged."""

    value: Any = None
    error: HwgenError | None = None
    warnings: tuple[str, ...] = ()


class Process:
    """Holds one parcel's files and plug-ins. It ends when its input does, even in mid-call."""

    def __init__(self, key: str) -> None:
        self.key, self._unpacked = key, False
        self._folder = Path(tempfile.mkdtemp(prefix="hwgen-")).resolve()
        environment = os.environ | dict.fromkeys(_ONE_THREAD, "1")
        self._running = ExitStack()
        with (self._folder / "log").open("wb") as log:
            child = started(
                [sys.executable, "-c", _START, str(self._folder), *map(str, sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment,
            )
            self._child = self._running.enter_context(child)

    def call(self, parcel: Parcel, request: bytes) -> Reply:
        """Raises `ChildProcessError` if the process dies."""
        child = self._child
        assert child.stdin and child.stdout
        try:
            pickle.dump((None if self._unpacked else parcel, request), child.stdin)
            child.stdin.flush()
            self._unpacked = True
            return pickle.load(child.stdout)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError) as error:
            raise ChildProcessError(self._last_words()) from error

    def interrupt(self) -> None:
        assert self._child.stdin
        with suppress(OSError):
            self._child.stdin.close()

    def close(self) -> None:
        self.interrupt()
        with self._running, suppress(subprocess.TimeoutExpired):
            self._child.wait(_SECONDS_TO_END)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _last_words(self) -> str:
        status, lines = self._child.wait(), []
        with suppress(OSError):
            lines = (self._folder / "log").read_text("utf-8", "replace").splitlines()
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        return "\n".join([f"Its process {how}. If memory ran out, use fewer --jobs.", *lines[-3:]])


class Processes:
    """As many as there are calls at once. Any thread may call."""

    def __init__(self) -> None:
        self._lock, self._closed = threading.Lock(), False
        self._idle: list[Process] = []
        self._all: set[Process] = set()

    def call(self, parcel: Parcel, request: bytes) -> Reply:
        process = self._take(parcel.key)
        try:
            reply = process.call(parcel, request)
        except ChildProcessError as error:
            self._drop(process)
            return Reply(error=HwgenError(str(error)))
        with self._lock:
            self._idle.append(process)
        return reply

    def close(self) -> None:
        with self._lock:
            self._closed, processes = True, list(self._all)
        for process in processes:
            process.interrupt()
        for process in processes:
            self._drop(process)

    def _take(self, key: str) -> Process:
        with self._lock:
            if self._closed:
                raise HwgenError("The run has ended.")
            self._idle.sort(key=lambda process: process.key == key)
            spare = self._idle.pop() if self._idle else None
            if spare and spare.key == key:
                return spare
            self._all.add(process := Process(key))
        if spare:
            self._drop(spare)
        return process

    def _drop(self, process: Process) -> None:
        process.close()
        with self._lock:
            self._all.discard(process)
