"""Judges the logs that the harness writes for each batch."""

import warnings
from pathlib import Path

import numpy as np

from .job import Findings
from .plan import Plan, Probe, Vectors

# By the code that the harness's sink logs.
_FAULTS = (
    "has the wrong tlast",
    "has the wrong tkeep",
    "changed or withdrew a beat before it was taken",
    "has the wrong tuser",
    "came with frame_error high",
)
_UNKNOWNS = ("valid", "ready", "the data", "tkeep, tlast or tuser")


def read_table(path: Path, columns: int, dtype: type = np.int64) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # an empty log is normal
        return np.loadtxt(path, dtype=dtype).reshape(-1, columns)


def stimulus(probe: Probe, codes: np.ndarray) -> str:
    """Frames as one hex word per beat. Unused lanes hold ones, which the design must ignore."""
    rows = codes.reshape(-1, probe.row)
    lanes = np.full((len(rows), probe.row + -probe.row % probe.lanes), -1, "<i8")
    lanes[:, : probe.row] = rows
    octets = lanes.view(np.uint8).reshape(-1, 8)[:, : probe.bits // 8]
    words = octets.reshape(-1, probe.lanes * probe.bits // 8)[:, ::-1]
    return words.tobytes().hex("\n", words.shape[1]) + "\n"


def steady_interval(ends: np.ndarray) -> float | None:
    """The cycles per frame, from the (frames, probes) cycles at which frames ended, if steady.

    The slowest stream sets the pace. The output can run faster than that for many frames while
    buffers empty, so it alone would mislead. The pace may repeat only every few frames.
    """
    gaps = np.diff(ends, axis=0)
    for period in range(1, (len(ends) - 2) // 2 + 1):
        last, before = ends[-1] - ends[-1 - period], ends[-1 - period] - ends[-1 - 2 * period]
        distance = int(max(last.max(), before.max()))
        # Other streams move in bursts, so the slowest one must repeat itself for half the run.
        span = max(2 * period, len(gaps) // 2)
        slowest = gaps[-span:, (last == distance) & (before == distance)]
        if (slowest[:-period] == slowest[period:]).all(axis=0).any():
            return distance // period if distance % period == 0 else distance / period
    return None


class Scoreboard:
    def __init__(self, plan: Plan, logs: Path, first_sample: int, *, stalled: bool) -> None:
        self.plan, self.logs, self.first_sample, self.stalled = plan, logs, first_sample, stalled
        self.findings = Findings()
        self.captured: dict[int, list[np.ndarray]] = {i: [] for i in plan.indices("output")}
        self.frames = 0

    def values(self, index: int) -> np.ndarray:
        """What the probe captured in the last batch."""
        log = read_table(self.logs / "values.txt", 2)
        return log[log[:, 0] == index, 1]

    def dump(self, index: int, frame: int) -> np.ndarray:
        """One frame's values. An output has captured the whole batch, others only that frame."""
        size = self.plan.probes[index].size
        start = (frame - self.frames) * size if index in self.captured else 0
        return self.values(index)[start : start + size]

    def score(
        self, batch: Vectors, samples: np.ndarray, fresh: int, *, timed: bool, unwatched: int = -1
    ) -> None:
        """The first `fresh` frames count as samples; the others repeat some.

        The input `unwatched` was sent a flaw, so its monitor has logged nothing.
        """
        found, count = self.findings, len(batch)
        self._read_gauges()
        found.fault = (
            self._unknown() or self._hang(self.frames + count) or self._broken_handshake(samples)
        )
        if found.fault:
            return
        log = read_table(self.logs / "frames.txt", 5, np.uint64)
        watched = np.arange(len(self.plan.probes)) != unwatched
        table = np.zeros((count, len(watched), 5), np.uint64)
        for index in np.flatnonzero(watched).tolist():
            table[:, index] = log[log[:, 0] == index][:count]
        differs = (table[..., 4] != batch.checksums) & watched
        for index, parts in self.captured.items():
            probe, values = self.plan.probes[index], self.values(index)
            if len(values) > count * probe.size:
                found.fault = f"Output {probe.name} sent more beats than its frames have."
                return
            actual = values.reshape(count, probe.size)
            wrong = actual != batch.codes[index]
            differs[:, index] |= wrong.any(axis=1)
            found.mismatches += int(wrong[:fresh].sum())
            parts.append(actual[:fresh])
        found.inner_mismatches += int(differs[:fresh, self.plan.indices("inner")].sum())
        found.fault = self._miscounted_queue()
        if differs.any() and found.first_difference is None:
            frame, index = map(int, np.argwhere(differs)[0])
            sample = self.first_sample + int(samples[frame])
            found.first_difference = [self.frames + frame, sample, index]
        starts, ends = table[..., 2].astype(np.int64), table[..., 3].astype(np.int64)
        left = ends[:, self.plan.indices("output")].max(axis=1)
        entered = starts[0, self.plan.indices("input")].min()
        found.cycles += int(left[-1] - entered) + 1
        if timed:
            self._time(starts - entered, ends - entered, left - entered)
        self.frames += count

    def _read_gauges(self) -> None:
        log = self.logs / "queues.txt"
        if log.is_file():  # the harness of an older folder has no gauges
            rows = map(str.split, log.read_text().splitlines())
            self.findings.queues = {stage: list(map(int, peaks)) for stage, *peaks in rows}

    def _miscounted_queue(self) -> str | None:
        stages = [stage for stage, figures in self.findings.queues.items() if any(figures[2:])]
        return f"The queue of u_{stages[0]} has lost count of its room." if stages else None

    def _time(self, starts: np.ndarray, ends: np.ndarray, left: np.ndarray) -> None:
        """In cycles from the batch's first input beat. `left` is when each frame was out."""
        found = self.findings
        if found.latency is None:
            found.latency = int(left[0])
            found.first_frame = np.stack([starts[0], ends[0]], 1).tolist()
        if found.steady or len(left) < 2:
            return
        steady = None if self.stalled else steady_interval(ends)
        if steady is not None:
            found.interval, found.steady = steady, True
        elif found.interval is None or not self.stalled:
            half = len(left) // 2
            found.interval = round(int(left[-1] - left[-1 - half]) / half, 2)

    def _unknown(self) -> str | None:
        """The earliest X or Z, which is the nearest to their source."""
        log = self.logs / "unknowns.txt"
        seen = sorted(read_table(log, 3).tolist()) if log.is_file() else []
        if not seen:
            return None
        ports = [row for row in seen if self.plan.probes[row[1]].role != "inner"]
        places = []
        for cycle, index, signal in dict.fromkeys(map(tuple, seen[:1] + ports[:1])):
            probe = self.plan.probes[index]
            driver = probe.consumer if signal == 1 else probe.producer
            place = "frame_error"
            if signal < len(_UNKNOWNS):
                place = (
                    f"{_UNKNOWNS[signal]} of {probe.name} (layer {probe.layer!r}, from {driver})"
                )
            places.append(f"{place} in cycle {cycle}")
        return f"An X or Z is on {', and then on '.join(places)}."

    def _broken_handshake(self, samples: np.ndarray) -> str | None:
        for index, frame, beat, code in read_table(self.logs / "faults.txt", 4)[:1]:
            if frame - self.frames < len(samples):
                sample = self.first_sample + samples[frame - self.frames]
                name = self.plan.probes[index].name
                return f"Output {name} {_FAULTS[code]}, at beat {beat} of sample {sample}."
        return None

    def _hang(self, target: int) -> str | None:
        """Blocked streams lie before the stage that is stuck, and starved ones after it."""
        states = sorted(read_table(self.logs / "states.txt", 5).tolist())
        blocked: list[str] = []
        starved: list[str] = []
        for index, frames, beat, valid, ready in states:
            if frames < target:
                probe = self.plan.probes[index]
                where = (
                    f"stream {probe.name} (layer {probe.layer!r}) stalled at beat {beat} of "
                    f"{probe.beats} in frame {frames}"
                )
                if valid and not ready:
                    blocked.append(f"{where}: {probe.consumer} does not take it")
                    starved.clear()
                else:
                    starved.append(f"{where}: {probe.producer} does not send it")
        causes = blocked[-1:] + starved[:1]
        return f"The design hangs: {'; '.join(causes)}." if causes else None
