"""Results as lines and tables for a terminal."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table
from rich.text import Text

from hwgen.backend.flow import figures
from hwgen.sim.job import describe_ending
from hwgen.support.wording import duration, frame_rate, printable

if TYPE_CHECKING:
    from hwgen.backend.results import BoardRun, RunResult, Simulation
    from hwgen.backend.toolchain.survey import Finding
    from hwgen.mapping.devices.board import Board
    from hwgen.steps.summary import ModelSummary

Lines = Iterator[str | Table]


def describe_model(model: "ModelSummary", layers: Lines | None = None) -> Lines:
    """`layers` takes the place of the table of shapes."""
    kind = "quantized" if model.quantized else "float"
    yield f"{model.name}: {kind}, {model.weights:,} weights, {model.macs:,} MACs per frame"
    for label, tensors in (("Input", model.inputs), ("Output", model.outputs)):
        for tensor in tensors:
            yield f"{label} {tensor.name}: {_shape(tensor.shape)} {tensor.dtype}"
    yield from filter(None, [model.state])
    if model.likely_feed_back:
        flags = " ".join(f"--feed-back {shlex.quote(pair)}" for pair in model.likely_feed_back)
        yield f"Some ports look like a state. To keep it in hardware, add {flags}"
    yield from layers or _shapes(model)
    yield from model.quantization.sentences() if model.quantization else ()
    basis = "estimated" if model.quantized else "estimated as int8"
    fitting = [name for name, fits in model.boards.items() if fits]
    for label, names in (
        ("Fits", [name for name in fitting if name not in model.engine_boards]),
        ("Fits with an engine", model.engine_boards),
        ("Too large for", [name for name in model.boards if name not in fitting]),
    ):
        if names:
            yield f"{label} ({basis}): {', '.join(names)}"


def _shapes(model: "ModelSummary") -> Lines:
    yield table(
        {
            "Layer": layer.name,
            "Operator": layer.operator,
            "Result": _shape(layer.shape),
            "Codes": "{}..{}".format(*layer.codes) if layer.codes else "",
            "Weights": layer.weights,
            "MACs": layer.macs,
        }
        for layer in model.layers
    )


def describe_boards(boards: Iterable["Board"]) -> Lines:
    yield table(
        {
            "Board": board.name,
            "Device": board.device,
            "Logic": board.resources.logic_cells,
            "DSP": board.resources.dsp,
            "BRAM": board.resources.bram,
            "MHz": f"{board.clock.default_mhz:g}",
            "Tools": board.vendor_tool or "open",
        }
        for board in boards
    )
    yield "The pins and clocks were not tried on a physical board."


def _describe_engine(engine: Mapping[str, Any]) -> Lines:
    yield table(
        {
            "Layer on the engine": layer["name"],
            "MACs": layer["macs"],
            "Cycles": layer["cycles"],
            "Set by": layer["limit"],
        }
        for layer in engine["layers"]
    )
    cause = (
        "A stage per layer is too large or misses the goal, so the"
        if engine["automatic"]
        else "The"
    )
    place = {
        "chip": "in the chip's memory",
        "axi": "read over AXI4",
        "sdram": "in the board's SDRAM",
        "flash": "in the board's flash",
    }[engine["memory"]]
    yield f"{cause} layers take turns on one engine."
    yield f"Image: {engine['image']}, {engine['image_bytes']:,} bytes, {place}"


def describe_design(report: Mapping[str, Any]) -> Lines:
    """`report` is the contents of report.json."""
    from hwgen.graph.quantization_record import (  # too slow to load for --help
        KEY,
        QuantizationRecord,
    )

    if KEY in report:
        yield from QuantizationRecord(**report[KEY]).sentences()
    design, area = report["design"], report["design"]["estimate"]
    interval, latency = design["interval_cycles"], design["latency_cycles"]
    yield table(
        {
            "Layer": layer["name"],
            "Multipliers": layer["multipliers"],
            "Adders": layer.get("adders", 0),
            "MACs": layer["macs"],
            "Cycles": layer["cycles"],
            "Logic": layer["estimate"]["logic_cells"],
            "DSP": layer["estimate"]["dsp"],
            "BRAM": layer["estimate"]["bram"],
        }
        for layer in design["layers"]
    )
    if image := design.get("image"):
        yield f"Image: {image['file']}, {image['bytes']:,} bytes, SHA-256 {image['sha256'][:12]}"
    if engine := design.get("engine"):
        yield from _describe_engine(engine)
    if multipliers := design["multipliers"]:
        macs, executed = report["model"]["macs"], design["macs_executed"]
        skipped = f" ({macs - executed:,} needless MACs are skipped)" if executed < macs else ""
        # Zero weights have no multiplier in an unrolled layer, so they are no measure of its use.
        work = executed if design.get("adders") else macs
        yield f"Multipliers: {multipliers:,}, use {work / (multipliers * interval):.1%}{skipped}"
    if adders := design.get("adders"):
        yield f"Adders: {adders:,} in unrolled layers, whose multipliers are their nonzero weights"
    clock = design["clock_mhz"]
    time = duration(latency / clock / 1e6).replace("µ", "u")  # as --latency is typed
    yield (
        f"Predicted: interval {interval:,} cycles, latency {latency:,} cycles "
        f"({frame_rate(clock * 1e6 / interval)} frames/s and {time} at {clock:g} MHz)"
    )
    yield (
        f"Estimated: {area['logic_cells']:,.0f} logic cells, {area['flip_flops']:,.0f} flip-flops, "
        f"{area['dsp']:,.0f} DSP blocks, {area['bram']:,.0f} block RAMs"
        + ", with the board's wrapper"
        * ("board" in report)
    )
    if board := report.get("board"):
        host = "beside its processor"
        if not board.get("processor"):
            rate = board["baud"]
            host = f"SPI at {rate / 1e6:g} MHz" if board.get("link") == "spi" else f"{rate} baud"
        yield f"Board: {board['name']} at {board['clock_mhz']:g} MHz, {host}"
    if bus := design.get("bus"):
        yield f"Bus: {bus['kind']}, with DMA of {bus['data_bits']} bits; the top is {bus['top']}"
    if rate := design.get("link_fps"):
        yield f"Link: {frame_rate(rate)} frames/s over {report['board']['link'].upper()}"


def describe_run(result: "RunResult") -> Lines:
    yield from result.quantization.sentences() if result.quantization else ()
    for name, array in result.outputs.items():
        yield f"Output {name}: {_shape(array.shape)} {array.dtype}"
    yield from _accuracy(result)


def describe_simulation(result: "Simulation") -> Lines:
    yield (
        f"Simulated {result.samples:,} sample{'s' * (result.samples != 1)}: "
        f"{result.mismatches:,} mismatches ({result.cycles:,} cycles in {result.seconds:.1f} s)"
    )
    yield (
        f"Measured: {'' if result.steady else 'mean '}interval {result.interval_cycles:,.0f} "
        f"cycles, latency {result.latency_cycles:,} cycles"
    )
    if result.ending:
        yield describe_ending(result.ending)
    if bus := result.bus:
        pace = f", interval {cycles:,.0f} cycles" if (cycles := bus["interval_cycles"]) else ""
        yield f"Through the bus: {bus['mismatches']} mismatches{pace}"
    if result.waves:
        yield f"Waveform: {result.waves} in the design's folder"
    if result.coverage:
        yield from _coverage(result.coverage)
    yield from _accuracy(result)


def _coverage(coverage: Mapping[str, Any]) -> Lines:
    def share(covered: int, points: int) -> str:
        # Rounded down, so that 100% means all.
        return f"{1000 * covered // points / 10:.1f}% of {points:,}" if points else ""

    yield table(
        {"Stage": name, "Line": share(**stage["line"]), "Toggle": share(**stage["toggle"])}
        for name, stage in coverage["stages"].items()
    )
    yield (
        f"Coverage: {share(**coverage['line'])} line points, {share(**coverage['toggle'])} "
        f"toggles; the data is {coverage['file']} in the design's folder"
    )


def describe_synthesis(synth: Mapping[str, Any]) -> Lines:
    """`synth` is that section of report.json."""
    wrapper = [{"name": figures.WRAPPER, **synth["wrapper"]}] * any(synth["wrapper"].values())
    yield table(
        {
            "Layer": layer["name"],
            "Logic": layer["logic_cells"],
            "Flip-flops": layer["flip_flops"],
            "DSP": layer["dsp"],
            "BRAM": layer["bram"],
        }
        for layer in synth["layers"] + wrapper
    )
    yield from figures.describe(synth)


def describe_tools(findings: Iterable["Finding"]) -> Lines:
    yield table(
        {"Tool": found.tool, "For": found.purpose, "Version": found.version, "Where": found.place}
        for found in findings
    )


def describe_board_run(result: "BoardRun") -> Lines:
    yield (
        f"Ran {result.samples:,} sample{'s' * (result.samples != 1)} on the board: 0 mismatches, "
        f"{result.retries:,} {'retry' if result.retries == 1 else 'retries'}"
    )
    if result.cycles is not None:
        counts = " to ".join(f"{n:,}" for n in sorted({result.cycles.min(), result.cycles.max()}))
        yield f"Counted on the chip: latency {counts} cycles"
    else:
        yield "The chip cannot time frames that travel in chunks. `hwgen sim` measures the latency."
    yield from _accuracy(result)


def _accuracy(result: "RunResult") -> Lines:
    if result.accuracy is not None:
        right = round(result.accuracy * result.samples)
        yield f"Accuracy: {result.accuracy:.2%} ({right:,} of {result.samples:,})"


def _shape(shape: Sequence[int]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def table(records: Iterable[Mapping[str, str | int]]) -> Table:
    """Numbers align right, zeros stay blank, and a column with nothing in it is left out."""
    rows = list(records)
    headings = [heading for row in rows[:1] for heading in row if any(r[heading] for r in rows)]
    result = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        if isinstance(rows[0][heading], str):
            result.add_column(heading, overflow="fold")
        else:
            result.add_column(heading, justify="right", no_wrap=True)
    for row in rows:
        result.add_row(*(_cell(row[heading]) for heading in headings))
    return result


def _cell(value: str | int) -> Text:
    if isinstance(value, str):
        return Text(printable(value))
    return Text(f"{value:,}" if value else "")
