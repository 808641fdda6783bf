"""Runs a tool in a folder. A step whose inputs have not changed is not run again."""

from __future__ import annotations

import gc
import hashlib
import json
import math
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from . import figures as measure
from .errors import DesignChanged, FlowError, TimeLimit
from .figures import Figures
from .locks import folder_lock
from .processes import started
from .target import BUILD_FOLDER, Target

_FULL_DISK = 2**16
_WATCH_SECONDS = 5
_ROUNDS_OF_GRACE = 3000
_NO_ROOM = re.compile(
    r"^ERROR: .*(unable to place|no BELs remaining|unable to find (a|legal) placement"
    r"|failed to (expand region|route)|routing design failed).*",
    re.I | re.M,
)


def congestion(log: str) -> int:
    """That of nextpnr's second router."""
    return stalled([int(count) for count in re.findall(r"iter=\d+ wires=\d+ overused=(\d+)", log)])


def stalled(counts: Sequence[int]) -> int:
    """The wires that a router still overuses, once its rounds have stopped gaining, or 0.

    It would go on for hours. A round is quick with few such wires, so those get more rounds.
    """
    if not counts or not (fewest := min(counts)):
        return 0
    rounds = min(max(10, _ROUNDS_OF_GRACE // fewest), 200)
    return fewest if fewest > 0.8 * min(counts[:-rounds], default=math.inf) else 0


@contextmanager
def _no_collection() -> Iterator[None]:
    """A netlist is millions of objects, which the collector would search again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class StepRunner:
    """`time_limit` is in seconds, for all tools together. `announce` hears of each that starts."""

    def __init__(
        self,
        folder: Path,
        target: Target,
        announce: Callable[[str], None],
        time_limit: float | None,
    ) -> None:
        self.folder, self.target, self.announce = folder, target, announce
        self.build = folder / BUILD_FOLDER
        self.time_limit, self._spent = time_limit, 0.0

    @contextmanager
    def _locked(self) -> Iterator[None]:
        self.build.mkdir(parents=True, exist_ok=True)
        with folder_lock(self.build):
            yield

    def _step(
        self,
        step: str,
        activity: str,
        command: list[str],
        inputs: Sequence[str],
        outputs: Sequence[str],
        read: Callable[[], Figures],
        prepare: Callable[[], object] = dict,
    ) -> Figures:
        """What `read` makes of the command's outputs. STEP.done.json keeps it for the next time."""
        done, key = self.build / f"{step}.done.json", self._key(command, inputs)
        if done.is_file() and all((self.folder / output).is_file() for output in outputs):
            earlier = json.loads(done.read_bytes())
            if earlier["key"] == key:
                return earlier["figures"]
        done.unlink(missing_ok=True)
        for output in set(outputs) - {self.target.bitstream}:  # which is replaced at one stroke
            (self.folder / output).unlink(missing_ok=True)
        prepare()
        self.announce(activity)
        self._execute(command, self.build / f"{step}.log")
        if self._key(command, inputs) != key:
            raise DesignChanged(self.folder)
        with _no_collection():
            figures = read()
        done.with_suffix(".new").write_text(json.dumps({"key": key, "figures": figures}), "utf-8")
        done.with_suffix(".new").replace(done)
        return figures

    def _key(self, command: list[str], inputs: Sequence[str]) -> str:
        facts = (Path(command[0]).stat().st_mtime, command[1:], self.target.layers, inputs)
        digest = hashlib.sha256(repr(facts).encode())
        for name in inputs:
            if not (self.folder / name).is_file():
                raise FlowError(f"{self.folder / name} is missing. Emit the design again.")
            digest.update(hashlib.sha256((self.folder / name).read_bytes()).digest())
        return digest.hexdigest()

    def _execute(self, command: list[str], log: Path) -> None:
        name, start = Path(command[0]).name, time.monotonic()
        deadline = start + (self.time_limit or math.inf) - self._spent
        with (
            log.open("wb") as output,
            # YoWASP tools need relative paths.
            started(command, cwd=self.folder, stdout=output, stderr=output) as tool,
        ):
            status = self._watch(tool, name, log, deadline)
        self._spent += time.monotonic() - start
        disk = shutil.disk_usage(self.build)
        if disk.total and disk.free < _FULL_DISK:  # some tools cut a file short and exit with 0
            raise FlowError(f"The disk of {self.build} is full. Make room, and run this again.")
        if status:
            raise self._failure(name, status, log)

    def _watch(self, tool: subprocess.Popen[bytes], name: str, log: Path, deadline: float) -> int:
        while (left := deadline - time.monotonic()) > 0:
            with suppress(subprocess.TimeoutExpired):
                return tool.wait(min(left, _WATCH_SECONDS))
            if "nextpnr" in name and (wires := congestion(log.read_text("utf-8", "replace"))):
                raise measure.congested(self.target, wires)
        raise self._too_late(name, f" The log is {log}.")

    @contextmanager
    def _timed(self, name: str) -> Iterator[Callable[[], None]]:
        """For work in this process, which calls what it gets now and then to keep the limit."""
        start = time.monotonic()

        def check() -> None:
            if self._spent + time.monotonic() - start > (self.time_limit or math.inf):
                raise self._too_late(name)

        yield check
        self._spent += time.monotonic() - start

    def _too_late(self, name: str, more: str = "") -> TimeLimit:
        return TimeLimit(
            f"{name} did not finish within the time limit of {self.time_limit:g} s. Raise the "
            f"limit, or emit a smaller design. Finished steps are kept.{more}"
        )

    def _failure(self, name: str, status: int, log: Path) -> FlowError:
        text = log.read_text("utf-8", "replace")
        if no_room := _NO_ROOM.search(text):
            uses = re.findall(r"(\w+): +(\d+)/ *(\d+) +\d+%", text)
            over = [f"It needs {n} {kind} of {of}." for kind, n, of in uses if int(n) > int(of)]
            return measure.does_not_fit(self.target, over or [f"{name} says: {no_room[0]}"])
        lines = [line for line in text.splitlines() if "ERROR" in line] or text.splitlines()
        ending = "was killed, perhaps for lack of memory" if status < 0 else "failed"
        return FlowError(
            "\n  ".join([f"{name} {ending}:", *lines[-8:]])
            + f"\nThe log is {log}. If the folder was edited, correct it or emit the design again."
        )
