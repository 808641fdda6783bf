"""Importers of comparisons, boolean operators, Where, ArgMax, ArgMin and TopK."""

from typing import Any

import numpy as np

from hwgen.frontends.indices import largest_index
from hwgen.frontends.onnx.call import Call, importer
from hwgen.frontends.onnx.grids import is_integer
from hwgen.ops.logic import MIRRORED

_TWO_SIDED = {
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Equal": "equal",
    "Xor": "not_equal",
    "And": "logical_and",
    "Or": "logical_or",
}


def _operands(call: Call, count: int) -> list[str]:
    """The inputs. A constant gets as many axes as the result."""
    tensors = [call.tensor(index) for index in range(count)]
    rank, names = max(len(tensor.shape) for tensor in tensors), []
    for tensor in tensors:
        if np.dtype(tensor.dtype).kind not in "biuf":
            raise ValueError(f"it works on values of the type {tensor.dtype}; use numbers")
        if tensor.data is None:
            if len(tensor.shape) < rank:
                call.mixes_first_axis()
            names.append(tensor.name)
            continue
        values = np.array(tensor.real_data, tensor.dtype, ndmin=rank)
        if np.isnan(values).any():
            raise ValueError("there is NaN in its constant; check that training did not diverge")
        if values.shape[:1] > (1,):
            call.mixes_first_axis()
        names.append(call.editor.add_constant(f"{call.name}.constant", values))
    return names


def _require_own_values(call: Call, *indices: int) -> None:
    """Narrow integers are codes, which only their later readers give a scale."""
    for tensor in map(call.tensor, indices):
        is_narrow = is_integer(tensor) and np.dtype(tensor.dtype).itemsize <= 2
        if is_narrow and largest_index(call.editor, tensor.name) is None:
            raise ValueError(f"it works on the type {tensor.dtype}; cast its input to float first")


@importer(*_TWO_SIDED)
def _two_sided(call: Call) -> str:
    operator, names = _TWO_SIDED[call.node.op_type], _operands(call, 2)
    if call.is_constant(0):
        operator, names = MIRRORED.get(operator, operator), names[::-1]
    return call.add(operator, names)


@importer("Not")
def _not(call: Call) -> str:
    return call.add("logical_not", _operands(call, 1))


@importer("Where")
def _where(call: Call) -> str:
    _require_own_values(call, 1, 2)
    return call.add("select", _operands(call, 3))


@importer("ArgMax", "ArgMin")
def _extreme(call: Call) -> str:
    axis, source = call.axis(0), call.tensor(0)
    last = bool(call.attribute("select_last_index", 0))
    result = call.add(call.node.op_type.lower(), [source.name], axis=axis, last=last)
    if call.attribute("keepdims", 1):
        return result
    shape = source.shape[:axis] + source.shape[axis + 1 :]
    return call.add("reshape", [result], "squeeze", shape=shape)


@importer("TopK", every_output=True)
def _top_k(call: Call) -> str:
    _require_own_values(call, 0)
    count = call.integer(1, "k") if call.has(1) else call.attribute("k")
    asked: dict[str, Any] = {
        "axis": call.axis(-1),
        "k": int(count),
        "largest": bool(call.attribute("largest", 1)),
    }
    source = [call.tensor(0).name]
    if call.output == 0:
        return call.add("top_k", source, **asked)
    return call.add("top_k_indices", source, "indices", **asked)
