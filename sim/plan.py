"""What the testbench knows about a design, and the vectors that it runs."""

import json
import math
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

FORMAT = 6
SIMULATORS = ("verilator", "icarus")
PLAN_FILE = "tb/plan.json"
VECTORS_FILE = "tb/vectors.npz"
BUILD_FOLDER = "build/sim"
WAVES_FILE = f"{BUILD_FOLDER}/waves.fst"
CHECKSUM_FACTOR = 0x9E3779B97F4A7C15
_PLAIN_CYCLES = 1_000_000
_FEWEST_PLAIN, _MOST_PLAIN = 4, 32


class BenchError(Exception):
    """The testbench could not run, so nothing is known about the design."""


@dataclass(frozen=True)
class Probe:
    """A monitored stream. `role` is "input" or "output" at a port, and "inner" between stages.

    It carries the golden model's `value` in row-major order, `lanes` of `bits` in each beat, and
    every `row` values start a new beat. `layer` is the layer that its producer belongs to.
    """

    name: str
    role: str
    value: str
    layer: str
    producer: str
    consumer: str
    shape: list[int]
    row: int
    lanes: int
    bits: int
    signed: bool

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def line_beats(self) -> int:
        return -(-self.row // self.lanes)

    @property
    def beats(self) -> int:
        return self.size // self.row * self.line_beats


@dataclass(frozen=True)
class Plan:
    """Paths are relative to the folder. Each probe comes after the probes that feed it."""

    harness: str
    model: str
    sources: list[str]
    memories: list[str]
    probes: list[Probe]
    interval: int
    latency: int
    batch_frames: int
    real_samples: int | None = None  # how many stored vectors, from the first, are the user's
    framing: str = "none"  # which marks the inputs check; a harness before format 4 sends no flaws
    carries_state: bool = False  # whether the samples are the frames of one stream, in order
    camera_cycles: int = 0  # from one frame to the next, if a camera feeds the inputs
    format: int = FORMAT

    def indices(self, role: str) -> list[int]:
        return [index for index, probe in enumerate(self.probes) if probe.role == role]

    def require(self, option: str) -> None:
        """Refuses an option that came with the harness of format 3, if this one is older."""
        if self.format < 3:
            raise BenchError(
                f"This folder's testbench is from an earlier hwgen, and cannot run {option}. "
                "Emit the design again, or leave that option out."
            )

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=1) + "\n"

    @classmethod
    def load(cls, folder: Path) -> "Plan":
        try:
            fields = json.loads((folder / PLAN_FILE).read_bytes())
            if fields["format"] > FORMAT:
                raise BenchError(f"{folder} was written by a newer hwgen. Upgrade hwgen.")
            return cls(**{**fields, "probes": [Probe(**probe) for probe in fields["probes"]]})
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise BenchError(
                f"{folder} is not a whole folder from `hwgen emit`: cannot read {PLAN_FILE} "
                f"({error}). Write one with `hwgen emit MODEL -o DIR`."
            ) from error


@dataclass(frozen=True)
class Vectors:
    """(samples, size) codes for each port, by probe index, and (samples, probes) checksums."""

    codes: dict[int, np.ndarray]
    checksums: np.ndarray

    def __len__(self) -> int:
        return len(self.checksums)

    def take(self, samples: np.ndarray) -> "Vectors":
        codes = {index: values[samples] for index, values in self.codes.items()}
        return Vectors(codes, self.checksums[samples])

    def arrays(self) -> dict[str, np.ndarray]:
        ports = {f"probe_{index}": values for index, values in self.codes.items()}
        return {"checksums": self.checksums, **ports}

    @classmethod
    def join(cls, parts: list["Vectors"]) -> "Vectors":
        codes = {i: np.concatenate([part.codes[i] for part in parts]) for i in parts[0].codes}
        return cls(codes, np.concatenate([part.checksums for part in parts]))

    @classmethod
    def load(cls, path: Path) -> "Vectors":
        try:
            with np.load(path) as arrays:
                ports = [key for key in arrays if key.startswith("probe_")]
                codes = {int(key.removeprefix("probe_")): arrays[key] for key in ports}
                return cls(codes, arrays["checksums"])
        except Exception as error:  # NumPy passes on the errors of zipfile and others
            raise BenchError(f"Cannot read {path} ({error}). Emit the design again.") from error


def plain_count(interval: int) -> int:
    """How many of a folder's first frames are the user's, random or extreme."""
    return min(max(_PLAIN_CYCLES // interval, _FEWEST_PLAIN), _MOST_PLAIN)


def checksums(values: np.ndarray) -> np.ndarray:
    """What a monitor gives for each frame: `sum = sum * factor + value`, modulo 2**64.

    The factor is odd, so a change of any one value changes the checksum.
    """
    frames = values.reshape(len(values), -1).astype(np.int64).view(np.uint64)
    factors = np.full(frames.shape[1], CHECKSUM_FACTOR, np.uint64)
    factors[0] = 1
    return frames @ np.cumprod(factors)[::-1]
