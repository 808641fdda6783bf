"""Puts activations and constants on grids, for the importers of quantized operators.

An integer activation is a tensor of real values whose annotation turns them into its codes. So an
operator that reads the codes with the scale that they were written with costs nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnx_ir

from hwgen.frontends.indices import largest_index
from hwgen.frontends.onnx.call import IMPORTERS, Call
from hwgen.graph import GraphEditor, Quantization, Tensor
from hwgen.graph.formats import NumberFormat
from hwgen.graph.quantization import constant_grid


def plain_grid(low: int, high: int, rounding: str = "nearest") -> Quantization:
    """Integers that stand for themselves."""
    return Quantization(np.array(1, np.float32), np.array(0), low, high, rounding=rounding)


def type_limits(dtype: np.dtype) -> tuple[int, int]:
    kind = onnx_ir.DataType.from_numpy(dtype)
    if not kind.is_integer():
        raise ValueError(f"its codes have type {dtype.name}; quantize to an integer type")
    return int(kind.min), int(kind.max)


def is_integer(tensor: Tensor) -> bool:
    return "int" in tensor.dtype


def finite(values: np.ndarray, role: str) -> np.ndarray:
    if not np.isfinite(values).all():
        raise ValueError(f"there is NaN or infinity in its {role}; quantize the model again")
    return values


def coded_constant(
    call: Call,
    codes: np.ndarray,
    scale: np.ndarray,
    zero_point: np.ndarray | float,
    number_format: NumberFormat | None = None,
) -> str:
    """The constant `scale * (codes - zero_point)`, as codes if its scale runs along one axis."""
    steps = finite(codes.astype(np.float64) - zero_point, "values")
    data, grid = constant_grid(steps, finite(scale, "scale"), number_format)
    name = call.editor.add_constant(call.name, data, grid)
    call.editor.update_tensor(name, dtype="float32")
    return name


def rounded(call: Call, source: str, grid: Quantization, role: str = "") -> str:
    """`source` on `grid`. The pass `hoist_grids` moves the annotation to the layer before it."""
    result = call.add("clip", [source], role, low=None, high=None)
    call.editor.update_tensor(result, quantization=grid, dtype="float32")
    return result


def narrowed(call: Call, source: str, grid: Quantization) -> tuple[str, Quantization]:
    """What to round, and to which grid. ONNX states a width that it lacks as a clip before Q."""
    node = call.editor.producer(source)
    if node is None or node.operator != "clip" or call.editor.tensors[source].quantization:
        return source, grid
    ends = node.attributes["low"], node.attributes["high"]
    if None in ends:
        return source, grid
    exact = np.array(ends) / grid.scale + grid.zero_point
    low, high = map(int, np.rint(exact))
    is_width = high > 0 and (high + 1).bit_count() == 1 and low in (0, -high, -high - 1)
    is_inside = grid.low <= low and high <= grid.high and high - low < grid.high - grid.low
    holds_zero = low <= grid.zero_point <= high
    if is_width and is_inside and holds_zero and np.allclose(exact, (low, high), 0, 0.01):
        return node.inputs[0], replace(grid, low=low, high=high)
    return source, grid


def mapped(call: Call, source: str, *steps: tuple[str, np.ndarray]) -> str:
    """`source` after each `add` or `mul` that changes it.

    The constants keep double precision, so that a reciprocal does what the division would.
    """
    for operator, values in steps:
        if (values != (1 if operator == "mul" else 0)).any():
            operand = np.array(values, np.float64, ndmin=len(call.shape(source)))
            constant = call.editor.add_constant(f"{call.name}.constant", operand)
            source = call.add(operator, [source, constant], operator)
            call.editor.update_tensor(source, dtype="float32")
    return source


def retyped(call: Call, source: str, dtype: str, role: str = "") -> str:
    tensor = call.editor.tensors[source]
    result = call.add("reshape", [source], role, shape=tensor.shape)
    call.editor.update_tensor(result, quantization=tensor.quantization, dtype=dtype)
    return result


def read_codes(call: Call, name: str, scale: np.ndarray, zero_point: np.ndarray) -> str:
    """The real values `scale * (code - zero_point)` of an integer activation."""
    if scale.size > 1 or zero_point.size > 1 or scale.item() <= 0:
        codes = read_codes(call, name, np.array(1, np.float32), np.array(0))
        return mapped(call, codes, ("add", -zero_point), ("mul", scale))
    scale, zero_point = scale.reshape(()), zero_point.reshape(())
    annotate_input(call.editor, name, scale, zero_point)
    old = call.editor.tensors[name].quantization
    source = retyped(call, name, "float32", "values")
    if old is None:  # sums, which stand for themselves
        return mapped(call, source, ("add", -zero_point), ("mul", scale))
    if old.scale == scale and old.zero_point == zero_point:
        return source
    gain, shift = scale / old.scale.astype(np.float64), (old.zero_point - zero_point) * scale
    moved = mapped(call, source, ("mul", gain), ("add", shift))
    return rounded(call, moved, replace(old, scale=scale, zero_point=zero_point), "codes")


def annotate_input(
    editor: GraphEditor, name: str, scale: np.ndarray, zero_point: np.ndarray
) -> None:
    """An integer input, and all that was only moved from it, takes its first reader's scale."""
    tensor = editor.tensors[name]
    if tensor.quantization or np.dtype(tensor.dtype).itemsize > 2:  # wider integers are sums
        return
    if largest_index(editor, name) is not None:
        return
    while node := editor.producer(name):
        name = node.inputs[0]
    if not is_integer(editor.tensors[name]):
        raise ValueError(f"{tensor.name!r} holds {tensor.dtype} that nothing quantizes")
    limits = np.iinfo(editor.tensors[name].dtype)
    grid, family = Quantization(scale, zero_point, limits.min, limits.max), [name]
    for member in family:
        for reader in editor.consumers(member):
            if is_integer(editor.tensors[reader.outputs[0]]):
                family.append(reader.outputs[0])
            else:  # a cast has already read the codes as they are
                grid = plain_grid(limits.min, limits.max)
    for member in family:
        editor.update_tensor(member, quantization=grid)


def with_inputs(call: Call, *names: str | None) -> Call:
    return replace(call, inputs=[call.editor.tensors[name] if name else None for name in names])


def as_operator(call: Call, operator: str, *inputs: str | None, **attributes: Any) -> str:
    """Translate the standard `operator` in the node's place, with its attributes and these."""
    node = onnx.helper.make_node(operator, [name or "" for name in inputs], [], **attributes)
    node.attribute.extend(call.node.attribute)
    return IMPORTERS.require(operator).translate(replace(with_inputs(call, *inputs), node=node))


def fold_coded(call: Call, evaluate: Callable[[Call], dict[str, np.ndarray]]) -> str | None:
    """A quantized constant that is moved or scaled, as exporters do to weights, stays quantized."""
    coded = [i for i, tensor in enumerate(call.inputs) if tensor and tensor.quantization]
    kind = call.node.op_type
    moves = kind in ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast")
    if len(coded) != 1 or not (kind == "Mul" or (coded == [0] and (moves or kind == "Div"))):
        return None
    if kind == "Cast" and call.attribute("to") != 1:
        return None
    tensor = call.tensor(coded[0])

    def result_for(data: np.ndarray) -> np.ndarray:
        inputs = list(call.inputs)
        inputs[coded[0]] = replace(tensor, data=data, quantization=None)
        return evaluate(replace(call, inputs=inputs))[call.node.output[0]]

    steps, scale = tensor.steps_and_scale
    steps = result_for(steps) if moves and kind != "Cast" else steps
    return coded_constant(call, steps, result_for(scale.astype(np.float32)), 0, tensor.format)
