"""What another project needs besides the RTL: a plain testbench, a C header and a FuseSoC core."""

import io
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hwgen.backend.emit.names import Files
from hwgen.backend.emit.templates import render
from hwgen.graph import Graph, Node, Quantization, Tensor
from hwgen.graph.detection import detection_of
from hwgen.integer.lowering.edges import moved_indices
from hwgen.mapping.design import AxisPort, Design
from hwgen.ops import traits

_PLAIN_CYCLES = 20_000
_FEWEST_FRAMES, _MOST_FRAMES = 2, 4

_C_FLOATS = {"float16": "float", "float32": "float", "float64": "double"}
# `x` is in steps, and has the zero point added unless the rule is "nearest".
_C_ROUNDINGS = {
    "nearest": "rint(x)",
    "half_even": "rint(x)",
    "floor": "floor(x)",
    "ceil": "ceil(x)",
    "to_zero": "trunc(x)",
    "away": "copysign(ceil(fabs(x)), x)",
    "half_away": "copysign(floor(({real})(fabs(x) + 0.5)), x)",
    "half_to_zero": "copysign(ceil(({real})(fabs(x) - 0.5)), x)",
    "odd": "floor(x / 2) + ceil(x / 2)",
    "sign": "x >= 0",
}


def handover_files(design: Design, name: str, files: Mapping[str, bytes]) -> Files:
    """`files` has the design's Verilog and memories, and the plain testbench's vectors."""
    core = render(
        "fusesoc.core",
        name,
        sources=files["rtl/files.f"].decode().split(),
        memories=sorted(path for path in files if path.startswith("mem/")),
        vectors=[path for path in files if path.endswith(".hex")],
    )
    ports = [c_port(design, port) for port in design.inputs + design.outputs]
    return {
        f"include/{name}.h": render(
            "header.h", name, design=design, ports=ports, detector=_detector(design)
        ),
        f"{name}.core": core,
        "NOTICE": render("NOTICE", name),
    }


def plain_testbench(design: Design, name: str, stored: bytes) -> Files:
    ports = design.inputs + design.outputs
    with np.load(io.BytesIO(stored)) as arrays:
        codes = [arrays[key] for key in arrays if key != "checksums"]
    frames = min(max(_PLAIN_CYCLES // design.interval, _FEWEST_FRAMES), _MOST_FRAMES)
    files = {f"tb/{name}_tb.v": render("tb.v", name, design=design, ports=ports, frames=frames)}
    for port, values in zip(ports, codes, strict=True):
        lanes = port.layout.arrange(values[:frames]).astype(f"<u{port.lane_bits // 8}")
        beats = lanes.view(np.uint8).reshape(-1, port.width // 8)[:, ::-1]
        text = beats.tobytes().hex("\n", port.width // 8)
        files[f"tb/{name}_{port.prefix}.hex"] = f"{text}\n".encode()
    return files


@dataclass(frozen=True)
class CPort:
    """`element` is the C type in the model, or None where the header cannot convert to it.

    `place` is a C expression for the index in the model's tensor of the port's value `i`.
    """

    axis: AxisPort
    is_input: bool
    code: str
    element: str | None = None
    place: str = "i"
    grid: Quantization | None = None
    channel: str = "0"
    real: str = "double"
    rounding: str = ""
    widths: "CWidths | None" = None


@dataclass(frozen=True)
class CWidths:
    """How each value of an input is rounded to its own width, in the order of the model's tensor.

    It gains its `nudge` first. `low` and `high` count its `step`, which is so many of the `codes`.
    """

    arrays: dict[str, list[float]]
    wraps: bool
    rounding: str


def c_port(design: Design, axis: AxisPort) -> CPort:
    port, is_input = axis.port, axis in design.inputs
    code = f"{'' if axis.range.signed else 'u'}int{axis.lane_bits}_t"
    grid = port.quantization
    if grid is None and port.axes is not None and is_input:
        return _with_widths(CPort(axis, is_input, code), design.program.prologue)
    if grid is None or port.axes is None:
        return CPort(axis, is_input, code)
    host = design.program.prologue if is_input else design.program.epilogue
    tensor, place = host.tensors[port.name], _place(port.shape, port.axes)
    if np.issubdtype(tensor.dtype, np.integer) and tensor.quantization is not None:
        return CPort(axis, is_input, code, _c_type(tensor), place)
    channel = "0"
    if grid.axis is not None:
        index = place if place == "i" else f"({place})"
        channel = f"{index} / {math.prod(port.shape[grid.axis + 1 :])} % {port.shape[grid.axis]}"
    # Rounding agrees with the golden model only in the precision that NumPy picks there.
    precision = (
        np.result_type(tensor.dtype, np.float32, grid.scale) if is_input else np.dtype(float)
    )
    real = _C_FLOATS[precision.name]
    rounding = _C_ROUNDINGS[grid.rounding].format(real=real)
    return CPort(axis, is_input, code, _c_type(tensor), place, grid, channel, real, rounding)


def _with_widths(bare: CPort, host: Graph) -> CPort:
    """If the host only adds a constant, rounds each value to its own width, and transposes."""
    port, nodes = bare.axis.port, list[Node]()
    name, tensor = port.name, host.tensors[port.name]
    while len(host.consumers[name]) == 1:
        nodes += host.consumers[name]
        name = nodes[-1].outputs[0]
    links = [node for node in nodes if not traits(node).rearranges]
    grid, kinds = host.tensors[name].quantization, [node.operator for node in links]
    if kinds not in (["fixed_point"], ["add", "fixed_point"]) or not grid or grid.axis is not None:
        return bare
    if tensor.dtype != "float32" or grid.zero_point.any():
        return bare

    def per_value(node: Node, constant: str) -> np.ndarray:
        moves = [each for each in nodes[: nodes.index(node)] if traits(each).rearranges]
        shape = host.tensors[node.inputs[0]].shape
        values = np.broadcast_to(host.tensors[constant].real_data, shape).ravel()
        return values[np.argsort(moved_indices(host, tensor, moves))].astype(np.float64)

    *added, rounded = links
    step, low, high = (per_value(rounded, constant) for constant in rounded.inputs[1:])
    nudge = per_value(added[0], added[0].inputs[1]) if added else 0 * step
    arrays = {"nudge": nudge, "step": step, "low": low, "high": high, "codes": step / grid.scale}
    rounding = rounded.attributes["rounding"]
    lists = {key: values.tolist() for key, values in arrays.items()}
    assert port.axes is not None
    return replace(
        bare,
        element="float",
        place=_place(port.shape, port.axes),
        rounding=_C_ROUNDINGS[rounding].format(real="double"),
        widths=CWidths(lists, rounded.attributes["wraps"], rounding),
    )


def _detector(design: Design) -> dict[str, Any] | None:
    host = design.program.epilogue
    if (step := detection_of(host)) is None:
        return None
    if not step.boxes:
        return {"step": step}
    boxes, scores = host.tensors[step.boxes], host.tensors[step.scores]
    types = {"box_type": _c_type(boxes), "score_type": _c_type(scores)}
    return {"step": step, "boxes": boxes, "scores": scores, **types}


def _c_type(tensor: Tensor) -> str:
    return _C_FLOATS.get(tensor.dtype, "uint8_t" if tensor.dtype == "bool" else f"{tensor.dtype}_t")


def _place(shape: tuple[int, ...], axes: tuple[int, ...]) -> str:
    if list(axes) == sorted(axes):
        return "i"
    return " + ".join(
        f"i / {math.prod(shape[later] for later in axes[position + 1 :])} % {shape[axis]} "
        f"* {math.prod(shape[axis + 1 :])}"
        for position, axis in enumerate(axes)
        if shape[axis] > 1
    )
