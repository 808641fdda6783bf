"""Collects the nodes and constants of an ONNX graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hwgen.graph import NameManager, Quantization, Shape, Tensor

REAL = "float32"
# Q/DQ has 16-bit codes from the second on. More runtimes read the first.
_OPSET, _WIDE_OPSET = 20, 21


@dataclass(frozen=True)
class Value:
    """A value of the ONNX graph.

    Attributes:
        grid: What it was dequantized from, if it was.
        codes: The integers that were dequantized.
    """

    name: str
    dtype: str = REAL
    grid: Quantization | None = None
    codes: "Value | None" = None


Operand = Value | np.ndarray | float | Sequence[int]
"""A number becomes a float32 constant, and a list of numbers an int64 one."""


def element_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Builder:
    """Names what it adds after `scope`, the layer or tensor that is being written."""

    def __init__(self, edge_names: Sequence[str], layer_names: Sequence[str]) -> None:
        self.scope = ""
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._value_names = NameManager(edge_names)
        self._node_names = NameManager(layer_names)

    def constant(self, data: np.ndarray, wanted: str = "") -> Value:
        name = self._value_names.claim(wanted or f"{self.scope}/constant")
        self._constants[name] = data
        return Value(name, data.dtype.name)

    def add(self, kind: str, *inputs: Operand, **settings: Any) -> Value:
        return self.add_node(kind, inputs, **settings)[0]

    def add_node(
        self,
        kind: str,
        inputs: Sequence[Operand | None],
        *,
        name: str = "",
        dtype: str = "",
        outputs: int = 1,
        **attributes: Any,
    ) -> list[Value]:
        """The node's results, which have `dtype`, or else the type of the first input."""
        values = [self._value(operand) for operand in inputs]
        name = name or self._node_names.claim(f"{self.scope}/{kind}")
        results = [self._value_names.claim(f"{name}:{index}") for index in range(outputs)]
        names = [value.name for value in values]
        self._nodes.append(helper.make_node(kind, names, results, name, **attributes))
        return [Value(result, dtype or values[0].dtype) for result in results]

    def cast(self, value: Value, dtype: str) -> Value:
        if value.dtype == dtype:
            return value
        return self.add("Cast", value, dtype=dtype, to=element_type(dtype))

    def reshape(self, value: Value, shape: Shape) -> Value:
        return replace(self.add("Reshape", value, shape), grid=value.grid)

    def transpose(self, value: Value, perm: Sequence[int]) -> Value:
        if list(perm) == sorted(perm):
            return value
        return replace(self.add("Transpose", value, perm=perm), grid=value.grid)

    def _value(self, operand: Operand | None) -> Value:
        if operand is None:
            return Value("")
        if isinstance(operand, Value):
            return operand
        if isinstance(operand, np.ndarray):
            return self.constant(operand)
        return self.constant(np.array(operand, np.int64 if np.ndim(operand) else REAL))

    def finish(
        self, name: str, inputs: Sequence[Tensor], outputs: Mapping[Tensor, Value]
    ) -> onnx.ModelProto:
        """The model, without what its outputs do not need."""
        renamed: dict[str, str] = {}
        given = {tensor.name for tensor in inputs}
        for tensor, value in outputs.items():
            # An input that is also an output has one name, and so leaves as it came.
            if tensor.name not in (value.name, *given):
                self.scope = tensor.name
                is_taken = value.name in (*given, *renamed) or value.name in self._constants
                renamed[(self.add("Identity", value) if is_taken else value).name] = tensor.name
        needed, nodes = {tensor.name for tensor in outputs}, []
        for node in reversed(self._nodes):
            for names in (node.input, node.output):
                names[:] = [renamed.get(value, value) for value in names]
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = {key: data for key, data in self._constants.items() if key in needed}
        graph = helper.make_graph(
            nodes[::-1],
            name or "model",
            [_declared(tensor) for tensor in inputs],
            [_declared(tensor) for tensor in outputs],
            [numpy_helper.from_array(data, key) for key, data in constants.items()],
        )
        is_wide = any(data.dtype.name in ("int16", "uint16") for data in constants.values())
        is_wide |= any(each.name == "block_size" for node in nodes for each in node.attribute)
        return helper.make_model_gen_version(
            graph,
            opset_imports=[helper.make_opsetid("", _WIDE_OPSET if is_wide else _OPSET)],
            producer_name="hwgen",
            producer_version=version("hwgen"),
        )


def _declared(tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, element_type(tensor.dtype), tensor.shape)
