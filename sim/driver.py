"""The cocotb test. Python acts once per batch; the harness runs every cycle in between."""

import gc
import json
import time
from dataclasses import asdict, dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import First, Timer

from .flaws import Flaw, flaws
from .job import (
    CAPTURE_FILE,
    FEWEST_TIMED_FRAMES,
    FINDINGS_FILE,
    JOB_FILE,
    MOST_UNASKED_RESETS,
    PROGRESS_FILE,
    VECTORS_FILE,
    Job,
)
from .plan import Plan, Vectors
from .pressure import MOST_TO_FILL, Spell, pressure_run
from .scoreboard import Scoreboard, stimulus

_CLOCK_NS = 10
_START_CYCLES = 32
_PROGRESS_CYCLES = 50_000
_LONGER_TIMED_RUNS = (16, 64)
_LONG_FRAME = 1 << 20
_FRAMES_AROUND_RESET = 2
_CAMERA_FRAMES = 3
_JAMMED_SHARE = 0.25
_JAM_NOW = 2  # where 1 blocks the outputs only before a reset


@dataclass(frozen=True)
class Reset:
    """Comes `fuse` cycles into a loop of the samples `doomed`. A `jam` blocks the outputs."""

    doomed: np.ndarray
    fuse: int
    jam: bool


class Bench:
    def __init__(self, harness: Any, work: Path) -> None:
        self.harness, self.work = harness, work
        self.plan = Plan.load(Path())
        self.job = Job(**json.loads((work / JOB_FILE).read_bytes()))
        self.vectors = Vectors.load(work / VECTORS_FILE)
        self.board = Scoreboard(self.plan, work, self.job.first_sample, stalled=self.job.stalls > 0)
        self.requests = 0
        # Long frames that do not overlap fill no buffers, so two show the interval. An SDRAM's
        # refreshes would keep it from ever repeating to the cycle.
        self.is_brief = _LONG_FRAME < self.plan.latency <= 1.01 * self.plan.interval
        self.capture: dict[str, Any] = {}

    async def run(self) -> None:
        plan, job, found = self.plan, self.job, self.board.findings
        harness = self.harness
        harness.seed.value = job.seed % 2**32
        harness.stall_threshold.value = int(job.stalls * 2**32)
        harness.patience.value = int((2 * (plan.latency + plan.interval) + 1000) / (1 - job.stalls))
        harness.dump_probe.value = job.dump_probe % 2**32
        harness.dump_frame.value = job.dump_frame % 2**32
        await Timer(_START_CYCLES * _CLOCK_NS, "ns")

        if not await self.resets(job.resets):
            return
        fewest = 2 if self.is_brief else FEWEST_TIMED_FRAMES
        for start in range(0, job.samples, plan.batch_frames):
            fresh = min(plan.batch_frames, job.samples - start)
            frames = max(fresh, fewest) if job.measures and not start else fresh
            if not await self.batch(start, frames, fresh, last=start + fresh == job.samples):
                return
        for frames in () if self.is_brief else _LONGER_TIMED_RUNS:
            wanted = job.measures and not job.stalls and not found.steady and frames > job.samples
            if wanted and not await self.batch(0, frames, 0, last=True):
                return
        self.capture = {str(i): np.concatenate(parts) for i, parts in self.board.captured.items()}
        measured, started = (found.cycles, found.queues), time.perf_counter()
        goes_on = not found.failed
        if goes_on and plan.camera_cycles and job.measures:
            goes_on = await self.camera()
        goes_on = goes_on and (not job.pressure or await self.pressure())
        if goes_on and job.mishaps:
            await self.mishaps()
        found.cycles, found.queues = measured
        found.unmeasured_seconds = time.perf_counter() - started

    async def camera(self) -> bool:
        """Sends frames at the camera's pace, until the pipeline has been full for a while."""
        plan, found, harness = self.plan, self.board.findings, self.harness
        frames = min(_CAMERA_FRAMES + plan.latency // plan.camera_cycles, plan.batch_frames)
        found.ending["camera_frames"] = frames
        harness.patience.value = int(harness.patience.value) + plan.camera_cycles
        self.apply(Spell(0, 0))
        await self.clear_error()
        harness.camera.value = 1
        goes_on = await self.batch(0, frames, 0, last=True, timed=False)
        harness.camera.value = 0
        self.apply(Spell(0, self.job.stalls))
        if int(harness.camera_waited.value):
            flag = "high" if int(harness.overflow_seen.value) else "low"
            found.fault = f"tready fell while the camera ran, and overflow is {flag}."
        elif int(harness.overflow_seen.value):
            found.fault = "overflow is high, although the camera never had to wait."
        self.blame("That happened only at the camera's pace.")
        return goes_on and not found.failed

    async def clear_error(self) -> None:
        for clears in (1, 0):
            self.harness.clear_error.value = clears
            await Timer(2 * _CLOCK_NS, "ns")

    async def pressure(self) -> bool:
        """Fills and drains every buffer."""
        frames, spells = pressure_run(self.plan, self.job.seed)
        self.harness.patience.value = int(self.harness.patience.value) + sum(
            spell.cycles for spell in spells
        )
        most = frames
        if any(spell.fills for spell in spells):
            most = min(max(frames, MOST_TO_FILL), self.plan.batch_frames)
        pausing = cocotb.start_soon(self.pause(spells, frames))
        goes_on = await self.batch(0, most, 0, last=True, timed=False)
        pausing.cancel()
        self.board.findings.ending["paused_frames"] = int(self.harness.frames.value)
        self.apply(Spell(0, self.job.stalls))
        self.blame("That happened only when the ports paused for long: look at a handshake.")
        return goes_on and not self.board.findings.failed

    async def mishaps(self) -> None:
        """The last flaw leaves `frame_error` high, for the first reset to clear."""
        plan, sample = self.plan, 0 if self.plan.carries_state else self.job.samples - 1
        affordable = self.job.mishaps // (2 * (plan.latency + plan.interval))
        by_input = [
            flaws(i, plan.probes[i], self.vectors.codes[i][sample], video=plan.framing == "video")
            for i in plan.indices("input") * (plan.framing != "none")
        ]
        in_turn = [flaw for turn in zip_longest(*by_input) for flaw in turn if flaw]
        sent = in_turn[: max(affordable, len(by_input))]
        resets = min(max(affordable, 1), MOST_UNASKED_RESETS)
        self.board.findings.ending |= {"wrong_marks": len(sent), "resets": resets}
        for flaw in sent:
            if not await self.repairs(flaw, sample):
                return
        await self.resets(resets)

    async def repairs(self, flaw: Flaw, sample: int) -> bool:
        found, harness = self.board.findings, self.harness
        await self.clear_error()
        if int(harness.error_seen.value):
            found.fault = "clear_error does not clear frame_error."
            return False
        goes_on = await self.batch(sample, 2, 0, last=True, flaw=flaw, timed=False)
        self.blame(f"That followed a frame with {flaw.description}, which the input must repair.")
        if goes_on and not found.failed and not int(harness.error_seen.value):
            found.fault = f"frame_error is low after a frame with {flaw.description}."
        return goes_on and not found.failed

    def blame(self, hint: str) -> None:
        found = self.board.findings
        if found.failed and not found.hint:
            found.hint = hint

    def apply(self, spell: Spell) -> None:
        self.harness.stall_threshold.value = int(spell.stalls * (2**32 - 1))
        self.harness.jam.value = _JAM_NOW * spell.jam

    async def pause(self, spells: list[Spell], fewest_frames: int) -> None:
        harness, quiet = self.harness, self.plan.interval + 64
        for spell in spells:
            self.apply(spell)
            await Timer(spell.cycles * _CLOCK_NS, "ns")
            if spell.fills:
                while (idle := int(harness.idle.value)) < quiet:
                    await Timer((quiet - idle) * _CLOCK_NS, "ns")
                enough = max(int(harness.frames_in.value) + 1, fewest_frames)
                harness.frames.value = min(enough, int(harness.frames.value))

    async def resets(self, count: int) -> bool:
        """Resets the design at moments from its first beat until it is full and steady."""
        job, found = self.job, self.board.findings
        random = np.random.default_rng(job.seed % 2**32)
        span = int((self.plan.latency + 2 * self.plan.interval) / (1 - job.stalls))
        for _ in range(count):
            start = 0 if self.plan.carries_state else int(random.integers(job.samples))
            # Other samples than those that follow, so that what is left of them does harm.
            doomed = (start - 1 - np.arange(_FRAMES_AROUND_RESET)) % job.samples
            reset = Reset(doomed, int(random.integers(span)) + 1, random.random() < _JAMMED_SHARE)
            goes_on = await self.batch(start, _FRAMES_AROUND_RESET, 0, last=True, reset=reset)
            found.cycles += reset.fuse + 2
            blocked = ", with the outputs blocked" * reset.jam
            self.blame(
                f"That followed a reset {reset.fuse + 1} cycles after a first input beat{blocked}. "
                "A run with --samples and without --resets shows if the reset is the cause."
            )
            if not goes_on:
                return False
        return True

    async def batch(
        self,
        start: int,
        frames: int,
        fresh: int,
        *,
        last: bool,
        reset: Reset | None = None,
        flaw: Flaw | None = None,
        timed: bool = True,
    ) -> bool:
        """Sends frames back to back into the empty pipeline, and says whether to go on."""
        samples = (start + np.arange(frames)) % self.job.samples
        played = np.concatenate([reset.doomed, samples]) if reset else samples
        for index in self.plan.indices("input"):
            text = stimulus(self.plan.probes[index], self.vectors.codes[index][played])
            if flaw and flaw.probe == index:
                words = text.split()
                text = "".join(f"{words[beat]}\n" for beat in flaw.beats)
                (self.work / "marks.hex").write_text("".join(f"{m:x}\n" for m in flaw.marks))
            (self.work / f"stimulus_{index}.hex").write_text(text)
        harness = self.harness
        self.requests += 1
        harness.frames.value = frames
        if self.plan.format >= 3:  # an older harness lacks these controls
            harness.doomed.value = len(played) - frames
        if self.plan.format >= 4:
            harness.flawed_probe.value = flaw.probe if flaw else 0
            harness.flawed_beats.value = len(flaw.beats) if flaw else 0
        if self.plan.carries_state:
            beats = self.plan.probes[0].beats
            harness.stream_beats.value = self.job.samples * beats
            harness.beats_before.value = start * beats
        if reset:
            harness.fuse.value, harness.jam.value = reset.fuse, int(reset.jam)
        # After the last frame, wait as long as a beat that should not exist could take to come.
        # One after an earlier frame would have shown in the next.
        wait = _LONG_FRAME if self.is_brief and frames > 1 else self.plan.latency
        harness.linger.value = int((wait + 64) / (1 - self.job.stalls)) * last
        harness.request.value = self.requests
        while int(harness.answer.value) != self.requests:
            await First(harness.answer.value_change, Timer(_PROGRESS_CYCLES * _CLOCK_NS, "ns"))
            done = min(int(harness.frames_out.value), self.job.samples)
            with (self.work / PROGRESS_FILE).open("ab") as progress:
                progress.truncate(done)  # a size can be read at any time, unlike contents
        samples = samples[: int(harness.frames.value)]  # a jam may have needed fewer
        batch, frames = self.vectors.take(samples), len(samples)
        if 0 <= self.job.dump_frame < self.board.frames + frames:
            self.capture = {"dump": self.board.dump(self.job.dump_probe, self.job.dump_frame)}
            return False
        unwatched = flaw.probe if flaw else -1
        self.board.score(batch, samples, fresh, timed=timed and not reset, unwatched=unwatched)
        return self.board.findings.fault is None


@cocotb.test()
async def equals_golden_model(harness: Any) -> None:
    bench = Bench(harness, Path(str(cocotb.plusargs["work"])))
    await bench.run()
    found = bench.board.findings
    np.savez(bench.work / CAPTURE_FILE, **bench.capture)
    (bench.work / FINDINGS_FILE).write_text(json.dumps(asdict(found)))
    gc.freeze()  # so that Python ends sooner
    assert found.fault is None, found.fault
    assert found.first_difference is None, "the design differs from the golden model"
