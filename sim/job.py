"""What one simulator process is asked to do, and what it finds. Both travel as JSON."""

from dataclasses import dataclass, field

JOB_FILE = "job.json"
FINDINGS_FILE = "findings.json"
PROGRESS_FILE = "progress.txt"
VECTORS_FILE = "vectors.npz"
COVERAGE_FILE = "coverage.dat"
CAPTURE_FILE = "capture.npz"
FEWEST_TIMED_FRAMES = 4
MOST_UNASKED_RESETS = 16


@dataclass(frozen=True)
class Job:
    """Runs the samples from `first_sample` on. The same job always runs the same cycles.

    A job that `measures` adds frames until the interval is steady. With a `dump_probe`, it ends
    as soon as it has captured that probe's values in its frame number `dump_frame`. Before the
    samples come `resets` resets in mid-frame, each followed by a few frames that are checked.
    After them, a job with `pressure` sends some again under long pauses, and one with `mishaps`
    with wrong marks and around resets, for about that many cycles each.
    Those frames are checked, and measure nothing.
    """

    first_sample: int
    samples: int
    stalls: float
    seed: int
    measures: bool
    resets: int = 0
    pressure: bool = False
    mishaps: int = 0
    dump_probe: int = -1
    dump_frame: int = -1


@dataclass
class Findings:
    """`first_difference` is [frame, sample, probe]; a `fault` is a hang or a broken handshake.

    `first_frame` has the cycles of each probe's first and last beat in the first frame. `queues`
    has each stage's most beats held and claimed. A `hint` names the event that a failure followed.
    """

    mismatches: int = 0
    inner_mismatches: int = 0
    first_difference: list[int] | None = None
    fault: str | None = None
    hint: str | None = None
    ending: dict[str, int] = field(default_factory=dict)
    unmeasured_seconds: float = 0.0
    interval: float | None = None
    latency: int | None = None
    steady: bool = False
    cycles: int = 0
    first_frame: list[list[int]] = field(default_factory=list)
    queues: dict[str, list[int]] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return bool(self.fault or self.first_difference)


def describe_ending(ending: dict[str, int]) -> str:
    parts = (f"{kind.replace('_', ' ')}: {count}" for kind, count in ending.items())
    return f"Also checked with {', '.join(parts)}"
