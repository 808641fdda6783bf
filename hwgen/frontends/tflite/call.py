"""What an importer works with: one TFLite operator, and the graph that it goes into."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hwgen.frontends.tflite.file import StoredOperator
from hwgen.graph import GraphEditor, Quantization, Shape, Tensor
from hwgen.graph.limits import FOLDED, check_size
from hwgen.graph.quantization import same_grid
from hwgen.ops import OPERATORS
from hwgen.ops.builder import add_node
from hwgen.support.registry import Registry

_log = logging.getLogger(__name__)

ACTIVATION_LIMITS = {"RELU": (0.0, None), "RELU_N1_TO_1": (-1.0, 1.0), "RELU6": (0.0, 6.0)}
_FUSED_ACTIVATIONS = dict(enumerate(("NONE", "RELU", "RELU_N1_TO_1", "RELU6", "TANH", "SIGN_BIT")))


@dataclass(frozen=True, eq=False)
class Call:
    """`result` is the output at position `output`, as the file declares it.

    A `ValueError` refuses the operator.
    """

    editor: GraphEditor
    operator: StoredOperator
    name: str
    inputs: Sequence[Tensor | None]
    result: Tensor
    output: int = 0
    _added: list[str] = field(default_factory=list)

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def input(self, index: int = 0) -> Tensor:
        tensor = self.inputs[index] if index < len(self.inputs) else None
        if tensor is None:
            raise ValueError(f"it lacks input {index}; the file is damaged")
        return tensor

    def operand(self, index: int = 0) -> Tensor:
        """An input that must be of the result's kind: both quantized, or alike in type."""
        tensor = self.input(index)
        if (tensor.quantization is None) != (self.result.quantization is None):
            raise ValueError(
                f"only one of its input ({tensor.dtype}) and its result ({self.result.dtype}) is "
                "quantized; convert the model to integers throughout, or leave it in float"
            )
        if tensor.quantization is not None:
            check_single_scale(tensor)
        elif np.dtype(tensor.dtype).kind != np.dtype(self.result.dtype).kind:
            raise ValueError(
                f"its input has the type {tensor.dtype} and its result {self.result.dtype}, "
                "which takes a CAST; convert the model again"
            )
        if tensor.data is not None and not np.isfinite(tensor.data).all():
            raise ValueError(f"there is NaN or infinity in its constant {tensor.name!r}")
        return tensor

    def constant(self, index: int, role: str) -> np.ndarray:
        data = self.input(index).data
        if data is None:
            raise ValueError(f"it computes its {role} at run time, and hwgen needs a constant")
        return data

    def integers(self, index: int, role: str) -> Shape:
        values = self.constant(index, role)
        if values.size and values.dtype.kind not in "iu":
            raise ValueError(
                f"its {role} must be integers, not {values.dtype}; the file is damaged"
            )
        return tuple(values.ravel().tolist())

    def integer(self, index: int, role: str) -> int:
        if len(values := self.integers(index, role)) != 1:
            raise ValueError(f"its {role} is {len(values)} numbers, not one; the file is damaged")
        return values[0]

    def option(self, key: str, default: Any = 0) -> Any:
        """The runtimes read zeros where an operator has no table of options."""
        value = self.operator.options.get(key, default)
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError(f"its {key.lower()} is {value}, and must be a finite number")
        return value

    def add(self, operator: str, inputs: Sequence[str], **attributes: Any) -> str:
        """Add a node whose result is not rounded. On constants, add that result instead."""
        tensors = [self.editor.tensors[name] for name in inputs]
        if any(tensor.data is None for tensor in tensors):
            name = f"{self.name}.{operator}" if self._added else self.name
            self._added.append(self.node(name, operator, inputs, **attributes))
            return self._added[-1]
        definition, grid = OPERATORS[operator], tensors[0].quantization
        if any(tensor.quantization for tensor in tensors) and not definition.traits.rearranges:
            raise ValueError("it computes on quantized constants alone; convert the model again")
        shape = definition.shape([tensor.shape for tensor in tensors], attributes)
        FOLDED.check(math.prod(shape) - sum(math.prod(t.shape) for t in tensors), "it makes")
        data = definition.compute([np.asarray(t.data)[np.newaxis] for t in tensors], attributes)[0]
        return self.add_constant(data, grid)

    def add_constant(self, data: Any, grid: Quantization | None = None) -> str:
        return self.editor.add_constant(f"{self.name}.constant", np.asarray(data), grid)

    def reshaped(self, name: str, shape: Shape) -> str:
        """The tensor in another shape, on the grid that it has."""
        tensor = self.editor.tensors[name]
        if tensor.shape == shape:
            return name
        result = self.node(f"{self.name}.reshape", "reshape", [name], shape=shape)
        return self.rounded(result, tensor)

    def node(self, name: str, operator: str, inputs: Sequence[str], **attributes: Any) -> str:
        result = add_node(
            self.editor, operator, inputs, name=name, sources=(self.name,), **attributes
        )
        check_size(self.editor.tensors[result].shape)
        return result

    def rounded(self, name: str, like: Tensor | None = None) -> str:
        """Give a new tensor the grid and type of `like`, by default those of the result."""
        like = like or self.result
        if self.editor.tensors[name].data is None:
            self.editor.update_tensor(name, quantization=like.quantization, dtype=like.dtype)
        return name

    def activated(self, name: str) -> str:
        """A new tensor after the operator's fused activation, rounded to the result's grid."""
        number = self.option("FusedActivationFunction")
        if number:
            kind = _FUSED_ACTIVATIONS.get(number, f"number {number}")
            if kind not in ACTIVATION_LIMITS:
                raise ValueError(f"its fused activation {kind} is unsupported; make it a layer")
            low, high = ACTIVATION_LIMITS[kind]
            name = self.add("clip", [name], low=low, high=high)
        return self.rounded(name)

    def copied(self, name: str, source: Tensor) -> str:
        """The result of a kernel that works on the codes of `source` and reads no scale."""
        old, new = source.quantization, self.result.quantization
        if old is not None and new is not None and not same_grid(old, new):
            if not (math.isclose(old.scale, new.scale, rel_tol=1e-3)):
                _log.warning(
                    "Layer %r has different scales for its input and its result. Like TFLite's "
                    "kernel, hwgen does not rescale there.",
                    self.name,
                )
            gain, shift = new.scale / old.scale, (old.zero_point - new.zero_point) * new.scale
            name = self.add("mul", [self.rounded(name, source), self.add_constant(gain)])
            name = self.add("add", [name, self.add_constant(shift)])
        return self.activated(name)

    def as_result_codes(self, source: Tensor) -> str:
        """An input of a kernel that compares or picks codes, whatever their scale."""
        if same_grid(source.quantization, self.result.quantization):
            return source.name
        if source.data is not None:
            return self.add_constant(source.data, self.result.quantization)
        return self.copied(source.name, source)


def check_single_scale(tensor: Tensor) -> None:
    grid = tensor.quantization
    assert grid is not None
    if grid.axis is not None:
        raise ValueError(f"{tensor.name!r} has a scale per channel, which only weights may have")
    if not (0 < grid.scale < np.inf and grid.low <= grid.zero_point <= grid.high):
        raise ValueError(
            f"{tensor.name!r} has the scale {grid.scale} and the zero point {grid.zero_point}; "
            "convert the model again with representative data"
        )


IMPORTERS: Registry[Callable[[Call], str]] = Registry("TFLite operator")
"""Per operator, the function that adds its nodes and returns the name of its result."""

SEVERAL_RESULTS: set[str] = set()
"""The operators whose importer is called once for each of their results."""

FOLDERS: Registry[Callable[[Call], np.ndarray]] = Registry("TFLite operator on constants")
"""The operators that are supported on constants alone, as in the arithmetic on shapes."""
