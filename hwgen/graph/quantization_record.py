"""How hwgen quantized a model, and how close to float it came. The model keeps this record."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import pydantic

from hwgen.graph.graph import Graph
from hwgen.support.wording import counted

KEY = "quantization"
EXACT_DB = 200.0
"""Stands for an infinite SQNR, which JSON cannot hold."""

Origin = Literal["calibrate", "data", "default_range"]
"""The option that the ranges came from."""

_MOST_LISTED = 8


class OutputFigures(pydantic.BaseModel, frozen=True):
    """One output against float. `loss` is in points, as docs/quantization.md defines them.

    `agreement` is the share of float's answers that a classifier keeps. `worst_channel` is None
    if the output has one channel, or none that counts.
    """

    sqnr_db: float
    loss: float
    agreement: float | None = None
    worst_channel: int | None = None
    worst_channel_sqnr_db: float | None = None


class QuantizationRecord(pydantic.BaseModel, frozen=True):
    """The section `quantization` of report.json, which docs/formats.md describes."""

    calibration: Origin
    calibration_samples: int = 0
    default_range: tuple[float, float] | None = None
    checked_samples: int = 0
    sqnr_db: float | None = None
    outputs: Mapping[str, OutputFigures] = {}
    repairs: tuple[str, ...] = ()
    ruined: bool = False
    changed_by: str | None = None

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def sentences(self) -> list[str]:
        """The record for people: the terminal, the folder's README and the HTML report."""
        lines = [self._calibration()]
        if self.repairs:
            lines.append(f"Repaired, to come closer to float: {'; '.join(self.repairs)}.")
        if self.changed_by:
            lines.append(f"Changed afterwards by {self.changed_by}.")
        if not self.outputs:
            return [*lines, "Not compared with float, so its accuracy is unknown."]
        worst_first = sorted(self.outputs.items(), key=lambda item: item[1].sqnr_db)
        samples = counted(self.checked_samples, "sample")
        lines += [
            f"Against float on {samples}: {describe(*output)}."
            for output in worst_first[:_MOST_LISTED]
        ]
        if self.ruined:
            lines.append("Quantizing ruined this model, and --accept-loss let it pass.")
        return lines

    def _calibration(self) -> str:
        if self.default_range:
            low, high = self.default_range
            return f"Not calibrated: the ranges are guesses for inputs from {low:g} to {high:g}."
        samples = counted(self.calibration_samples, "sample")
        if self.calibration == "data":
            return (
                f"Calibrated on {samples} of --data, since there was no --calibrate. "
                "Accuracy on the same samples may be flattering."
            )
        return f"Calibrated on {samples} of --calibrate."


def describe(name: str, figures: OutputFigures) -> str:
    if figures.sqnr_db >= EXACT_DB:
        return f"output {name!r} is exact"
    text = f"output {name!r} has an SQNR of {figures.sqnr_db:.1f} dB"
    if figures.worst_channel is not None:
        text += f" ({figures.worst_channel_sqnr_db:.1f} dB in channel {figures.worst_channel})"
    if figures.agreement is not None:
        text += f", and {figures.agreement:.1%} of its answers are float's"
    return text


def record_of(graph: Graph) -> QuantizationRecord | None:
    """None if hwgen quantized nothing of the model, or did so before it kept a record."""
    stored = graph.metadata.get(KEY)
    return None if stored is None else QuantizationRecord.model_validate(stored)


def is_record(value: Any) -> bool:
    try:
        QuantizationRecord.model_validate(value)
    except pydantic.ValidationError:
        return False
    return True


def with_record(graph: Graph, record: QuantizationRecord) -> Graph:
    return replace(graph, metadata={**graph.metadata, KEY: record.model_dump()})


def with_figures(
    record: QuantizationRecord, outputs: Mapping[str, OutputFigures], samples: int
) -> QuantizationRecord:
    worst = min((figures.sqnr_db for figures in outputs.values()), default=None)
    return record.model_copy(
        update={"outputs": dict(outputs), "sqnr_db": worst, "checked_samples": samples}
    )


def changed(graph: Graph, cause: str) -> Graph:
    """`graph` without its figures, which were measured before `cause` changed its numbers."""
    if (record := record_of(graph)) is None:
        return graph
    record = record.model_copy(update={"changed_by": cause, "ruined": False})
    return with_record(graph, with_figures(record, {}, 0))
