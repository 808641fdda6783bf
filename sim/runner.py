"""Shares samples among simulator processes, and gathers what they find."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import find_libpython
import numpy as np
from cocotb_tools import config

from .icarus import ICARUS_SUFFIX, icarus_command
from .job import (
    CAPTURE_FILE,
    COVERAGE_FILE,
    FEWEST_TIMED_FRAMES,
    FINDINGS_FILE,
    JOB_FILE,
    MOST_UNASKED_RESETS,
    PROGRESS_FILE,
    VECTORS_FILE,
    Findings,
    Job,
)
from .plan import WAVES_FILE, BenchError, Plan, Vectors
from .pressure import pressure_run
from .processes import started
from .tools import cores, log_tail

# Less work than this does not repay the start of another process.
_CYCLES_PER_PROCESS = 250_000
_SAMPLES_PER_PROCESS = 4
_ICARUS_SLOWDOWN = 100
_MISHAP_CYCLES = 300_000
_ERROR = re.compile(r"%Error|FATAL:|\[\d+\] %Fatal")

Expected = Callable[[int, int], np.ndarray | None]
"""The values that a probe should carry for a sample, given their indices, if they are known."""
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Outcome:
    """`summary` is report.json's `sim`. `outputs` are by probe index, and empty after a fault.

    `coverage` has the data of each process, if that was asked for.
    """

    summary: dict[str, Any]
    outputs: dict[int, np.ndarray]
    coverage: list[str]


@dataclass(frozen=True)
class Runner:
    folder: Path
    plan: Plan
    simulator: Path
    vectors: Vectors
    environment: Mapping[str, str]
    coverage: bool = False  # whether the simulator was built for it

    @property
    def on_icarus(self) -> bool:
        return self.simulator.suffix == ICARUS_SUFFIX

    def run(
        self,
        *,
        stalls: float,
        seed: int,
        waves: bool,
        resets: int = 0,
        rough: bool = False,
        expected: Expected = lambda index, sample: None,
        progress: Callable[[int], None] = lambda done: None,
    ) -> Outcome:
        """A `rough` run of the stored vectors ends with pauses, wrong marks and resets."""
        rough &= self.plan.format >= 3
        samples = len(self.vectors)
        slowdown = _ICARUS_SLOWDOWN if self.on_icarus else 1
        work = samples * self.plan.interval * slowdown
        worthwhile = min(work // _CYCLES_PER_PROCESS, samples // _SAMPLES_PER_PROCESS)
        processes = 1 if waves or self.plan.carries_state else min(cores(), worthwhile) or 1
        shares = np.array_split(np.arange(samples), processes)
        jobs = [
            Job(
                int(share[0]),
                len(share),
                stalls,
                seed + 7919 * number,
                measures=number == 0,
                resets=len(range(number, resets, len(shares))),
                pressure=rough and number == 0 and not self.on_icarus,
                mishaps=_MISHAP_CYCLES // slowdown if rough and number == len(shares) - 1 else 0,
            )
            for number, share in enumerate(shares)
        ]
        start = time.perf_counter()
        findings, captures, coverage = zip(*self._execute(jobs, progress, waves=waves), strict=True)
        seconds = time.perf_counter() - start - max(found.unmeasured_seconds for found in findings)

        faults = [found.fault for found in findings if found.fault]
        differences: list[str] = []
        for job, found in zip(jobs, findings, strict=True):
            if found.first_difference and not differences:
                differences.append(self._explain(job, *found.first_difference, expected=expected))
        hints = [found.hint for found in findings if found.hint]
        summary = {
            "passed": not faults and not differences,
            "simulator": "icarus" if self.on_icarus else "verilator",
            "samples": samples,
            "mismatches": sum(found.mismatches for found in findings),
            "inner_mismatches": sum(found.inner_mismatches for found in findings),
            "interval_cycles": findings[0].interval,
            "latency_cycles": findings[0].latency,
            "steady": findings[0].steady,
            "stalls": stalls,
            "seed": seed,
            "resets": resets,
            "ending": {k: n for found in findings for k, n in found.ending.items()} or None,
            "cycles": sum(found.cycles for found in findings),
            "seconds": round(seconds, 3),
            "processes": len(jobs),
            "failure": " ".join(differences + faults[:1] + hints[:1]) or None,
            "waves": WAVES_FILE if waves else None,
            "first_frame": [
                {"stream": probe.name, "first_cycle": first, "last_cycle": last}
                for probe, (first, last) in zip(
                    self.plan.probes, findings[0].first_frame, strict=False
                )
            ],
            "queues": {
                stage: {
                    peak: max(found.queues[stage][column] for found in findings)
                    for column, peak in enumerate(("held", "claimed"))
                }
                for stage in sorted(findings[0].queues)
            },
        }
        ports = [] if faults else self.plan.indices("output")
        outputs = {i: np.concatenate([c[str(i)] for c in captures]) for i in ports}
        return Outcome(summary, outputs, list(filter(None, coverage)))

    def _explain(self, job: Job, frame: int, sample: int, index: int, *, expected: Expected) -> str:
        """Replays the job cycle for cycle, so that a fault that depends on timing shows again."""
        probe = self.plan.probes[index]
        heading = f"Layer {probe.layer!r} is the first to differ, in sample {sample}"
        source = f"stream {probe.name}, from {probe.producer}"
        codes = self.vectors.codes
        wanted = codes[index][sample] if index in codes else expected(index, sample)
        if wanted is None:
            return f"{heading} ({source}). `hwgen sim` also gives the position and the values."
        replay = replace(job, dump_probe=index, dump_frame=frame)
        [(_, capture, _)] = self._execute([replay], lambda done: None, waves=False)
        wanted, actual = wanted.ravel(), capture["dump"]
        wrong = np.flatnonzero(actual != wanted)
        if not len(wrong):
            return f"{heading} ({source}): its values are right, but not its stored checksum."
        position = tuple(map(int, np.unravel_index(wrong[0], probe.shape)))
        return (
            f"{heading} at position {position}: expected {wanted[wrong[0]]}, actual "
            f"{actual[wrong[0]]} ({len(wrong)} of {probe.size} values differ on {source})."
        )

    def _execute(
        self, jobs: list[Job], progress: Callable[[int], None], *, waves: bool
    ) -> list[tuple[Findings, Arrays, str]]:
        with ExitStack() as stack:
            scratch = tempfile.TemporaryDirectory(dir=self.simulator.parent, prefix="run-")
            root = Path(stack.enter_context(scratch))
            # A copy imports quickly, and under one name wherever this package lives.
            ignored = shutil.ignore_patterns("__pycache__", "*.npz")
            shutil.copytree(Path(__file__).parent, root / "bench", ignore=ignored)
            works = [root / str(number) for number in range(len(jobs))]
            processes = [
                stack.enter_context(self._start(job, work, waves))
                for job, work in zip(jobs, works, strict=True)
            ]
            for process in processes:
                while process.poll() is None:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(0.2)
                    progress(sum((work / PROGRESS_FILE).stat().st_size for work in works))
            return [self._collect(work) for work in works]

    @contextmanager
    def _start(self, job: Job, work: Path, waves: bool) -> Iterator[subprocess.Popen[bytes]]:
        work.mkdir()
        (work / JOB_FILE).write_text(json.dumps(asdict(job)))
        (work / PROGRESS_FILE).touch()
        arrays: dict[str, Any] = self.vectors.take(
            job.first_sample + np.arange(job.samples)
        ).arrays()
        np.savez(work / VECTORS_FILE, **arrays)
        relative = work.relative_to(self.folder)
        inherited = {k: v for k, v in self.environment.items() if not k.startswith("COCOTB_")}
        environment = {
            **inherited,
            **_python_embedding(),
            "PYTHONPATH": os.pathsep.join([str(relative.parent), *map(os.path.abspath, sys.path)]),
            "COCOTB_TOPLEVEL": self.plan.harness,
            "COCOTB_TEST_MODULES": "bench.driver",
            "COCOTB_RESULTS_FILE": str(relative / "results.xml"),
            "COCOTB_TRUST_INERTIAL_WRITES": "0" if self.on_icarus else "1",
            "COCOTB_REWRITE_ASSERTION_FILES": "",
            "OMP_NUM_THREADS": "1",
        }
        if self.on_icarus:
            command = icarus_command(self.simulator, self.environment)
        else:
            command = [str(self.simulator), *["--trace", "--trace-file", WAVES_FILE] * waves]
        if self.coverage:
            data = relative / COVERAGE_FILE
            command += ["--coverage-per-instance", f"+verilator+coverage+file+{data}"]
        command.append(f"+work={relative}")
        with (
            (work / "log.txt").open("wb") as log,
            started(command, cwd=self.folder, env=environment, stdout=log, stderr=log) as process,
        ):
            yield process

    def _collect(self, work: Path) -> tuple[Findings, Arrays, str]:
        if not (work / FINDINGS_FILE).is_file():
            log = (work / "log.txt").read_text(errors="replace")
            errors = "\n".join(line for line in log.splitlines() if _ERROR.match(line))
            raise BenchError(
                f"The simulator stopped early:\n{log_tail(errors or log, 30)}\n"
                "If rtl/ or mem/ was edited, correct it or emit the design again."
            )
        findings = Findings(**json.loads((work / FINDINGS_FILE).read_bytes()))
        coverage = (work / COVERAGE_FILE).read_text("utf-8") if self.coverage else ""
        with np.load(work / CAPTURE_FILE) as capture:
            return findings, dict(capture), coverage


def _python_embedding() -> dict[str, str]:
    library = os.environ.get("LIBPYTHON_LOC") or find_libpython.find_libpython()
    if not library:
        raise BenchError(
            "cocotb needs Python's shared library, which this Python lacks. Install it, as with "
            "`apt install libpython3-dev`, or use a Python built with --enable-shared."
        )
    users = f"{library};{config.pygpi_entry_point()}"
    return {"GPI_USERS": users, "PYGPI_PYTHON_BIN": sys.executable}


def expected_cycles(plan: Plan, samples: int, *, stalls: float, resets: int, rough: bool) -> float:
    """About how long a run is."""
    frames, alone = max(samples, FEWEST_TIMED_FRAMES), 2 * (plan.latency + plan.interval)
    cycles = frames * plan.interval + 2 * plan.latency + resets * alone
    if rough:
        cycles += pressure_run(plan, 0)[0] * 2 * plan.interval
        cycles += min(max(_MISHAP_CYCLES, 2 * alone), MOST_UNASKED_RESETS * alone)
    return cycles / (1 - stalls)


def check_options(samples: int | None, stalls: float, resets: int = 0) -> None:
    if resets < 0:
        raise BenchError(f"The number of resets must be at least 0, not {resets}.")
    if samples is not None and samples < 1:
        raise BenchError(f"The number of samples must be at least 1, not {samples}.")
    if not 0 <= stalls < 1:
        raise BenchError(f"Stalls must be a fraction from 0 to below 1, such as 0.3, not {stalls}.")
