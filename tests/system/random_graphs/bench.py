"""Many designs in one Verilator build, each with its own frames, stalls, resets and cycle counts.

The Verilog and the memories are those that `hwgen emit` writes.
"""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np

from hwgen.backend.emit.internal_rtl import internal_rtl_files
from hwgen.backend.emit.memories import memory_files
from hwgen.backend.emit.top_level import top_level_files
from hwgen.backend.toolchain.tools import simulation_environment, tool_environment
from hwgen.mapping.layout import Layout
from hwgen.sim.scoreboard import steady_interval
from hwgen.support.progress import no_progress

MOST_DESIGNS = 64
TOLERANCE = 0.01
# An engine reads its first instruction after the reset, and its memory's pace is an average.
ENGINE_TOLERANCE, ENGINE_SLACK = 0.05, 24
_HERE = Path(__file__).parent
_BENCH = jinja2.Template((_HERE / "bench.v.j2").read_text(), trim_blocks=True)
_TIMED_FRAMES, MANY_FRAMES = 10, 64
_WORTH_A_BUILD = 500_000
_VERILATOR = (
    "verilator --cc --exe --top-module bench -o simulator -Mdir obj --x-assign fast "
    "--x-initial fast -Wno-fatal -Wno-lint -Wno-style "
    "--output-split-cfuncs 500 -y rtl bench.v driver.cpp"
)
_ICARUS = "iverilog -g2005 -s driver -o bench.vvp -y rtl bench.v"
# The designs are large and run for a moment: their C++ is best compiled whole and unoptimized.
_MAKE = "make -s -C obj -f Vbench.mk CURDIR=. OPT_FAST=-O0 OPT_GLOBAL=-O2 VM_PARALLEL_BUILDS=0"


@dataclass(frozen=True, eq=False)
class Watched:
    """A stream, and the (frames, ...) `values` that it must carry."""

    name: str
    role: str
    layout: Layout
    bits: int
    values: np.ndarray
    video: bool = False

    @property
    def width(self):
        return self.layout.lanes * self.bits

    @property
    def word_bits(self):
        """At a port, tkeep, tlast and for video tuser follow the data."""
        return self.width if self.role == "inner" else self.width * 9 // 8 + 1 + self.video

    @property
    def stored_beats(self):
        return len(self.values) * self.layout.beats

    def words(self):
        """(beats, bits) with the highest bit first, and which of those bits have a meaning."""
        layout = self.layout
        lanes = layout.arrange(self.values).reshape(-1, layout.lanes, 1)
        used = layout.arrange(np.ones_like(self.values)).reshape(-1, layout.lanes)
        bits = [(lanes >> np.arange(self.bits) & 1).reshape(len(lanes), -1)]
        if self.role != "inner":
            beat = np.arange(len(lanes))[:, None]
            bits += [used.repeat(self.bits // 8, 1), (beat + 1) % layout.beats_per_row == 0]
            bits += [beat % layout.beats == 0] * self.video
        meant = np.pad(
            used.repeat(self.bits, 1), ((0, 0), (0, self.word_bits - self.width)), constant_values=1
        )
        return np.hstack(bits)[:, ::-1].astype(np.uint8), meant[:, ::-1].astype(bool)


@dataclass(frozen=True)
class Run:
    """It starts with a reset of one cycle. If `cut`, the next one comes after that many cycles."""

    frames: int
    stalls: float = 0.0
    cut: int | None = None


class Unsteady(AssertionError):
    """Buffers were still filling when the timed frames ended."""


class Trial:
    """A design, the golden model's `values` for its frames, and the runs that it must pass."""

    def __init__(self, design, values, random):
        self.design, video = design, design.port_style.framing == "video"
        inputs, outputs = (
            [
                Watched(p.prefix, role, p.layout, p.lane_bits, values[p.port.value], video)
                for p in ports
            ]
            for role, ports in (("input", design.inputs), ("output", design.outputs))
        )
        inner = [
            Watched(stream.name, "inner", stream.layout, stream.range.bits, values[stream.value])
            for stream in design.streams.values()
        ]
        self.streams = [*inputs, *inner, *outputs]
        cuts = random.integers(2, design.latency + 2 * design.interval + 2, 2).tolist()
        stalls = random.choice([0.1, 0.3, 0.6], 2)
        stored = 0 if design.program.carries_state else len(inputs[0].values)
        self.runs = [
            Run(3, stalls[0], cuts[0]),
            Run(max(stored, _TIMED_FRAMES)),
            Run(3, 0, cuts[1]),
            Run(3, stalls[1]),
        ]

    @property
    def work(self):
        """Roughly the cycles of all runs, times what moves in each."""
        design = self.design
        cycles = sum(run.frames * design.interval + 2 * design.latency for run in self.runs)
        return cycles * (design.multipliers + len(design.stages) + 8 * bool(design.engine))

    def prolong(self):
        self.runs[1] = Run(MANY_FRAMES)

    def job(self, number):
        patience = self.design.latency + self.design.interval + 64
        lines = []
        for run in self.runs:
            limit = run.cut or 20 * run.frames * patience
            lines.append(f"{number} {run.frames} {int(run.stalls * 256)} {limit} {patience}\n")
        return "".join(lines).encode()

    def judge(self, logs):
        words = [stream.words() for stream in self.streams]
        for run, log in zip(self.runs, logs, strict=True):
            fields = log.split()
            indices, cycles = (np.array(list(map(int, fields[n::3]))) for n in (0, 1))
            data = np.array(fields[2::3], object)
            for index, stream in enumerate(self.streams):
                _compare(stream, *words[index], data[indices == index], run)
            times = [cycles[indices == index] for index in range(len(self.streams))]
            for stream, moves in zip(self.streams, times, strict=True):
                _check_count(stream, len(moves), run)
            if not run.stalls and not run.cut:
                self._check_cycles(times, run)

    def _check_cycles(self, cycles, run):
        roles = np.array([stream.role for stream in self.streams])
        ends = np.stack([times.reshape(run.frames, -1)[:, -1] for times in cycles], 1)
        start = np.array([times[0] for times in cycles])[roles == "input"].min()
        latency = ends[0, roles == "output"].max() - start
        if (interval := steady_interval(ends)) is None:
            raise Unsteady(f"the interval is not steady after {run.frames} frames")
        for name, simulated in ("latency", latency), ("interval", interval):
            predicted = getattr(self.design, name)
            on_engine = max(ENGINE_TOLERANCE * simulated, ENGINE_SLACK)
            allowed = on_engine if self.design.engine else TOLERANCE * simulated
            near = abs(predicted - simulated) <= allowed
            assert near, f"the {name} is {simulated} cycles, and {predicted} were predicted"


def _compare(stream, wanted, meant, data, run):
    actual = np.frombuffer(b"".join(data), np.uint8).reshape(-1, stream.word_bits) - ord("0")
    places = np.arange(len(actual)) % len(wanted)
    if len(wrong := np.flatnonzero(((actual != wanted[places]) & meant[places]).any(axis=1))):
        frame, beat = divmod(int(wrong[0]), stream.layout.beats)
        raise AssertionError(
            f"RTL differs from the golden model on {stream.name}, frame {frame}, beat {beat}, {run}"
        )


def _check_count(stream, count, run):
    due = run.frames * stream.layout.beats
    fits = count <= due if run.cut else count == due
    assert fits, f"RTL sends {count} of {due} beats on {stream.name}, {run}"


def simulate(trials, folder, simulator):
    """For each trial, the logs of its runs."""
    _write_designs(trials, folder)
    # A process each, so that a trial's stalls do not depend on the others in its build.
    logs = SIMULATORS[simulator](dict(enumerate(trials)), folder)
    return [log.split(b"run\n")[1:] for log in logs]


def quickest_simulator(trial):
    """Icarus starts at once, and Verilator runs a hundred times as fast."""
    return "icarus" if trial.work < _WORTH_A_BUILD else "verilator"


def _write_designs(trials, folder):
    files = {}
    for number, trial in enumerate(trials):
        design, name = trial.design, f"g{number}"
        files |= top_level_files(design, name) | internal_rtl_files(design, name, no_progress)
        for path, text in memory_files(design, name).items():
            files[path if path.endswith(".v") else f"g{number}/{path}"] = text
        for stream in trial.streams[: len(trial.design.inputs)]:
            bits, meant = stream.words()
            lines = np.pad((bits | ~meant) + ord("0"), ((0, 0), (0, 1)), constant_values=ord("\n"))
            files[f"g{number}/{stream.name}.txt"] = lines.tobytes()
    for path, contents in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(contents)


def _write_bench(trials, folder):
    designs = {number: (trial.design, trial.streams) for number, trial in trials.items()}
    (folder / "bench.v").write_text(_BENCH.render(designs=designs))


def _verilator(trials, folder):
    environment = simulation_environment() | {"MAKEFLAGS": ""}
    _write_bench(trials, folder)
    shutil.copy(_HERE / "driver.cpp", folder)
    for command in _VERILATOR, _MAKE:
        _run(command.split(), folder, environment)
    return [_run(["obj/simulator"], folder, environment, t.job(n)) for n, t in trials.items()]


def _icarus(trials, folder):
    """It builds in a moment, so each design gets a bench of its own."""
    environment = tool_environment("iverilog")
    for number, trial in trials.items():
        _write_bench({number: trial}, folder)
        _run([*_ICARUS.split(), _HERE / "driver.v"], folder, environment)
        yield _run(["vvp", "-n", "bench.vvp"], folder, environment, trial.job(number))


SIMULATORS = {"verilator": _verilator, "icarus": _icarus}


def _run(command, folder, environment, text=b""):
    result = subprocess.run(command, cwd=folder, env=environment, input=text, capture_output=True)
    assert not result.returncode, f"{command[0]} failed: {result.stderr.decode()[-2000:]}"
    return result.stdout
