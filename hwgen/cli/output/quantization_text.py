"""What `quantize`, `compare` and `search` print."""

import math
from typing import TYPE_CHECKING

from hwgen.cli.output.text import Lines, table
from hwgen.support.wording import counted

if TYPE_CHECKING:
    from hwgen.api.search.search import SearchResult
    from hwgen.quant.comparison import Comparison
    from hwgen.quant.summary import QuantizationSummary

_MOST_RANKED = 5


def describe_types(summary: "QuantizationSummary") -> Lines:
    yield table(
        {
            "Layer": layer.name,
            "Operator": layer.operator,
            "Weights": layer.weights,
            "Weight type": layer.weight_type,
            "Bias type": layer.bias_type,
            "Result type": layer.result_type,
        }
        for layer in summary.layers
    )
    yield (
        f"Average bits: {summary.average_weight_bits:.2f} per weight, "
        f"{summary.average_activation_bits:.2f} per activation. "
        f"Weight memory: {summary.weight_memory:,} bits"
    )


def describe_comparison(result: "Comparison") -> Lines:
    yield table(
        {
            "Layer": layer.name,
            "Operator": layer.operator,
            "Cosine": f"{layer.cosine:.6f}",
            "SQNR": _decibels(layer.sqnr),
            "Own SQNR": _decibels(layer.own_sqnr),
            "Own, at the outputs": _decibels(layer.own_output_sqnr),
        }
        for layer in result.layers
    )
    yield "Cosine and SQNR include earlier layers' errors. Own figures quantize one layer alone."
    noise = [10 ** (-max(layer.own_output_sqnr, -300) / 10) for layer in result.sensitive]
    if noise:
        yield "Most sensitive layers, by their share of the error at the outputs:"
    for rank, layer in enumerate(result.sensitive[:_MOST_RANKED]):
        yield f"  {rank + 1}. {layer.name} ({noise[rank] / sum(noise):.0%})"
    samples = counted(result.samples, "sample")
    yield f"Outputs on {samples}: cosine {result.cosine:.6f}, SQNR {_decibels(result.sqnr)}"
    if result.agreement is not None:
        yield f"Same answer as float: {result.agreement:.2%}"
    if result.accuracy is not None:
        yield f"Accuracy: {result.accuracy:.2%}, and {result.float_accuracy:.2%} in float"


def describe_search(result: "SearchResult") -> Lines:
    best, start = result.best, result.start
    resumed = f", {result.resumed} of them from an earlier run" if result.resumed else ""
    yield f"{counted(result.trials, 'trial')} on {counted(result.samples, 'sample')}{resumed}"
    yield f"The front of area and {result.measure}. Drops are in points against float."
    yield table(
        {
            " ": "chosen" if point is best else "start" if point is start else "",
            "Area": round(point.area),
            "Logic": point.estimate["logic_cells"],
            "DSP": point.estimate["dsp"],
            "BRAM": point.estimate["bram"],
            "Weight memory": point.weight_memory,
            "Weight bits": f"{point.average_weight_bits:.2f}",
            "Activation bits": f"{point.average_activation_bits:.2f}",
            "SQNR": _decibels(point.sqnr),
            "Drop": f"{point.drop:.2f}",
            "Expected drop": f"{point.expected_drop:.2f}",
        }
        for point in result.front
    )
    if not best.layers:
        yield "No narrower widths keep within the drop and save area."
        return
    yield table(
        {
            "Layer": name,
            "Weight bits": bits.get("weight_bits", 0),
            "Weight format": bits.get("weight_format", ""),
            "Activation bits": bits.get("activation_bits", 0),
        }
        for name, bits in best.layers.items()
    )
    yield (
        f"Against the start: {1 - best.weight_memory / (start.weight_memory or 1):.1%} less weight "
        f"memory, {1 - best.area / start.area:.1%} less estimated area"
    )


def _decibels(ratio: float) -> str:
    return "exact" if ratio == math.inf else f"{ratio:.1f} dB"
