"""Quantizes as every command does: on data, checked against float, and repaired or refused."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace

from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.graph.quantization_record import (
    Origin,
    OutputFigures,
    QuantizationRecord,
    describe,
    with_figures,
    with_record,
)
from hwgen.graph.state import carries_state, user_inputs
from hwgen.integer.lowering import lower
from hwgen.ops.indices import is_mask
from hwgen.ops.plain import plain_tensors
from hwgen.quant.assignment import activation_bits
from hwgen.quant.fidelity import Reference, golden_probe
from hwgen.quant.loss import POOR, RUINED
from hwgen.quant.quantizer import is_quantized, quantize
from hwgen.quant.recipe import Bits, Recipe
from hwgen.quant.repair.escalation import (
    Remedy,
    free_remedies,
    wide_activations,
    wider_operands,
    wider_remedies,
)
from hwgen.quant.repair.widening import WIDE_BITS
from hwgen.quant.state import computes_in_loop, with_state_values
from hwgen.support.errors import CheckError, HwgenError, InputError
from hwgen.support.one_thread import one_thread
from hwgen.support.progress import Progress, no_progress

_WORTH_A_CHANGE = 2 / 3
"""A remedy must leave at most this share of the loss: less of a gain may be chance."""

_STEADY_DB = 40
"""A loop with more noise on its calibration stream drifts far on other streams."""

_PIXEL_RANGE = (0.0, 255.0)
_BATCH = 64
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Attempt:
    graph: Graph
    recipe: Recipe
    outputs: dict[str, OutputFigures]
    is_golden: bool
    repairs: tuple[str, ...] = ()

    @property
    def loss(self) -> float:
        return max(figures.loss for figures in self.outputs.values())


@one_thread()
def quantize_checked(
    graph: Graph,
    data: Dataset | None,
    origin: Origin,
    recipe: Recipe,
    progress: Progress = no_progress,
    *,
    accept_loss: bool = False,
    pixels: Collection[str] = (),
    for_one_run: bool = False,
) -> Graph:
    """`graph`, all or part of which is in float, quantized and with its record.

    If `origin` is the default range, any `data` serves only to check the result. The inputs
    named in `pixels` take raw pixels, so their range is known. A model `for_one_run` meets no
    other data, so its data may be blank.
    """
    calibration = None if origin == "default_range" else data
    unstated = calibration is None and recipe.input_range is None
    if unstated and not is_quantized(graph):
        if not activation_bits(graph, recipe):  # logic on booleans has no range to guess
            return quantize(graph, None, recipe, progress)
        raise _needs_data(f"{graph.name} is a float model, which guessed ranges can ruin")
    if calibration is not None and not (accept_loss or (origin == "data" and for_one_run)):
        _refuse_blank_inputs(graph, calibration)
    if origin == "data" and is_quantized(graph):  # nobody asked to round what the model does not
        wide = recipe.widths.default.over(Bits(activation_bits=WIDE_BITS))
        recipe = replace(recipe, widths=replace(recipe.widths, default=wide))
    calibration = with_state_values(graph, calibration)
    quantized = quantize(graph, calibration, recipe, progress)
    for name in quantized.metadata.get("assumed_inputs", ()) if unstated else ():
        if name not in pixels and "float" in graph.tensors[name].dtype:
            raise _needs_data(f"{graph.name} leaves its input {name!r} in float, with no range")
    record = QuantizationRecord(calibration=origin, calibration_samples=len(calibration or ()))
    if calibration is None:
        record = record.model_copy(update={"default_range": recipe.input_range or _PIXEL_RANGE})
    if data is None:
        if not is_quantized(graph):
            _log.warning("There is no calibration data, so accuracy is unchecked.")
        return with_record(quantized, record)
    reference = Reference(graph, data, progress)
    probe = golden_probe(quantized)
    best = _Attempt(quantized, recipe, reference.figures(quantized, probe), probe is not None)
    if calibration is not None and recipe.repairs is None:
        mender = _Mender(graph, calibration, reference, progress)
        best = mender.steadied(best) if carries_state(graph) and not is_quantized(graph) else best
        best = mender.mended(best) if best.loss > POOR else best
    ruined = best.loss > RUINED
    if ruined and not accept_loss:
        lower(best.graph)  # what keeps it from being built is the better cause to name
        raise CheckError(_refusal(graph, best, reference, origin))
    record = record.model_copy(update={"repairs": best.repairs, "ruined": ruined})
    return with_record(best.graph, with_figures(record, best.outputs, len(reference)))


@dataclass(frozen=True)
class _Mender:
    source: Graph
    data: Dataset
    reference: Reference
    progress: Progress

    def steadied(self, best: _Attempt) -> _Attempt:
        """A state keeps errors for many frames, which 'widen' does not see in its lone ones."""
        remedy = wider_operands(self.source, best.graph, best.recipe)
        tried = [self._better(best, remedy) if remedy else best]
        ratios = (figures.sqnr_db for figures in tried[0].outputs.values())
        is_noisy = any(ratio is not None and ratio < _STEADY_DB for ratio in ratios)
        if is_noisy and computes_in_loop(self.source) and (wide := wide_activations(best.recipe)):
            tried.append(self._better(best, wide))
        return min(tried, key=lambda attempt: attempt.loss)

    def mended(self, best: _Attempt) -> _Attempt:
        if is_quantized(self.source):
            wide = replace(best.recipe.widths, default=Bits(activation_bits=WIDE_BITS))
            description = f"{WIDE_BITS} bits for the activations that the model left in float"
            return self._better(best, Remedy(description, replace(best.recipe, widths=wide)))
        first = best
        for remedy in free_remedies(self.source, self.data, best.recipe):
            tried = self._better(first, remedy)
            best = min(best, tried, key=lambda attempt: attempt.loss)
            if best.loss <= POOR:
                return best
        if not (remedies := wider_remedies(self.source, self.data, best.recipe)):
            return best
        # What the widest cannot mend, the cheaper ones need not try.
        if (widest := self._better(best, remedies[-1])) is best:
            return best
        enough = max(POOR, widest.loss / _WORTH_A_CHANGE)
        enough = min(enough, RUINED) if widest.loss <= RUINED else enough
        cheaper = (self._better(best, remedy) for remedy in remedies[:-1])
        return next((attempt for attempt in cheaper if attempt.loss <= enough), widest)

    def _better(self, best: _Attempt, remedy: Remedy) -> _Attempt:
        """The attempt with `remedy` if that is clearly better than `best`, or else `best`."""
        try:
            graph = quantize(self.source, self.data, remedy.recipe, self.progress)
        except HwgenError as error:
            _log.info("Cannot try %s. %s", remedy.description, error)
            return best
        if (probe := golden_probe(graph)) is None and best.is_golden:
            return best
        outputs, repairs = self.reference.figures(graph, probe), (*best.repairs, remedy.description)
        tried = _Attempt(graph, remedy.recipe, outputs, probe is not None, repairs)
        _log.info("With %s, the loss is %.1f points", remedy.description, tried.loss)
        rescues = tried.loss <= RUINED < best.loss
        return tried if rescues or tried.loss < best.loss * _WORTH_A_CHANGE else best


def _refusal(source: Graph, attempt: _Attempt, reference: Reference, origin: Origin) -> str:
    name, worst = max(attempt.outputs.items(), key=lambda item: item[1].loss)
    lines = [
        f"Quantizing ruined {source.name}, so nothing was written. Against float, "
        f"{describe(name, worst)}. That is an estimated loss of {worst.loss:.0f} points, and the "
        f"limit is {RUINED:.0f}."
    ]
    if layers := reference.worst_layers(attempt.graph):
        lines.append(f"The worst layers, by their share of the error: {', '.join(layers)}.")
    if origin == "default_range":
        advice = "Leave out --default-range, so that hwgen calibrates on the data"
    elif is_quantized(source):
        advice = "Check the calibration data, or quantize the whole model where it was trained"
    elif attempt.recipe.repairs is not None and not attempt.repairs:
        advice = "Leave out --repairs, so that hwgen chooses them, or give these layers more bits"
    else:
        advice = (
            "Give these layers more bits, or train for these widths with hwgen.training.finetune"
        )
    return "\n".join([*lines, f"{advice}. To keep the model as it is, add --accept-loss."])


def _needs_data(cause: str) -> InputError:
    return InputError(
        f"{cause}. Give about 200 typical inputs with --calibrate DATA.npz, or state the "
        "inputs' range with --default-range LOW,HIGH, which leaves accuracy unchecked."
    )


def _refuse_blank_inputs(graph: Graph, data: Dataset) -> None:
    """Zeros show no range, and any grid holds them, so no check would notice a wrong one."""
    plain = plain_tensors(graph)
    for tensor in (graph.tensors[name] for name in user_inputs(graph) if name not in plain):
        has_range = (
            tensor.quantization or "float" not in tensor.dtype or is_mask(graph, tensor.name)
        )
        if not has_range and not any(b.inputs[tensor.name].any() for b in data.batches(_BATCH)):
            raise InputError(
                f"The calibration data for {tensor.name!r} is all zero, so it shows no range. "
                "Give typical inputs, or add --accept-loss if that input is always zero."
            )
