"""What running a model or its design returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hwgen.graph.quantization_record import QuantizationRecord
from hwgen.support.display import shown


@shown
@dataclass(frozen=True, eq=False, kw_only=True)
class RunResult:
    """One array per model output, samples first, and top-1 accuracy from 0 to 1 given labels.

    From `run`, `quantization` says how hwgen calibrated the model, if it did.
    """

    outputs: dict[str, np.ndarray]
    samples: int
    accuracy: float | None
    quantization: QuantizationRecord | None = None


@shown
@dataclass(frozen=True, eq=False, kw_only=True)
class Simulation(RunResult):
    """What came out of the RTL, and its measured timing. `seconds` leaves out the build.

    Unless `steady`, the interval is only the mean that was seen, as in a run with stalls.
    `waves` is the waveform's path within the design's folder.
    `coverage`, `ending` and `bus` are as in report.json.
    """

    mismatches: int
    interval_cycles: float
    latency_cycles: int
    steady: bool
    cycles: int
    seconds: float
    waves: str | None
    coverage: dict[str, Any] | None = None
    ending: dict[str, int] | None = None
    bus: dict[str, Any] | None = None


@shown
class Report(dict[str, Any]):
    """The contents of a design's report.json. `print` gives all of it, as for any dictionary."""

    __str__ = dict.__repr__

    def _overview(self) -> dict[str, Any]:
        design = self.get("design", {})
        figures = "name", "architecture", "clock_mhz", "interval_cycles", "latency_cycles"
        return {
            **{key: design.get(key) for key in (*figures, "multipliers", "estimate")},
            "mismatches": self.get("sim", {}).get("mismatches"),
            "fmax_mhz": self.get("synth", {}).get("fmax_mhz"),
            "stages": [
                {**{key: stage[key] for key in ("layer", "summary", "cycles")}, **stage["estimate"]}
                for stage in design.get("stages", ())
            ],
        }


@shown
@dataclass(frozen=True, eq=False, kw_only=True)
class BuildResult:
    """`report` is the contents of the folder's report.json."""

    report: dict[str, Any]
    simulation: Simulation


@shown
@dataclass(frozen=True, eq=False, kw_only=True)
class BoardRun(RunResult):
    """What a board returned. `retries` counts the frames that had to be sent again.

    `cycles` has each sample's latency, counted on the chip. If frames go in several chunks, the
    chip's count is not the latency: `cycles` is then None, and `cycles_exact` is false.
    """

    retries: int
    cycles: np.ndarray | None
    cycles_exact: bool
