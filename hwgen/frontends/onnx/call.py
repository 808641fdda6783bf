"""What the importer of an ONNX operator sees: one node, and the graph built so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from hwgen.frontends.indexing import axis_of
from hwgen.graph import GraphEditor, Shape, Tensor
from hwgen.graph.limits import MOST_AXES, check_size
from hwgen.graph.quantization import constant_grid
from hwgen.ops.builder import add_node
from hwgen.support.registry import Registry

_REQUIRED: Any = object()
_AXES = ("axis", "axes", "perm")
_FRACTIONS = ("scales", "value")
QONNX, QONNX_CHANNELS_LAST = "qonnx.custom_op.general", "qonnx.custom_op.channels_last"
# Where QONNX's operators stood before, and the standard's domain for files that name none.
_QONNX_HOMES = ("", "ai", "qonnx", "finn", "onnx", "brevitas")


class NoBatchAxis(Exception):
    """The model mixes values along the first axis of its input, so that axis holds no samples."""


@dataclass(frozen=True)
class Batch:
    """The samples along the first axis: `size` in the source model, and one in the graph."""

    size: int = 1
    symbolic: bool = False


@dataclass(frozen=True)
class Call:
    """One ONNX node. `inputs` has None for an optional input that is left out.

    `output` is the position of the output that is asked for. `shared` keeps tensors from one
    output's translation for the next.
    """

    editor: GraphEditor
    node: onnx.NodeProto
    name: str
    inputs: Sequence[Tensor | None]
    opset: int
    batch: Batch
    output: int = 0
    shared: dict[str, str] = field(default_factory=dict)

    def attribute(self, name: str, default: Any = _REQUIRED) -> Any:
        for attribute in self.node.attribute:
            if attribute.name == name:
                value = onnx.helper.get_attribute_value(attribute)
                if isinstance(value, bytes):
                    return value.decode()
                if name in _AXES:
                    _check_axes(value)
                return tuple(value) if isinstance(value, list) else value
        if default is _REQUIRED:
            raise ValueError(f"it lacks the attribute {name!r}")
        return default

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def tensor(self, index: int) -> Tensor:
        tensor = self.inputs[index] if index < len(self.inputs) else None
        if tensor is None:
            raise ValueError(f"it lacks input {index}")
        return tensor

    def is_constant(self, index: int) -> bool:
        return self.tensor(index).data is not None

    def activation(self, index: int) -> str:
        """The name of an input that arithmetic is done on."""
        tensor = self.tensor(index)
        if "float" not in tensor.dtype:
            raise ValueError(f"it computes in {tensor.dtype}; cast its input to float first")
        return tensor.name

    def constant(self, index: int) -> np.ndarray:
        if not self.is_constant(index):
            raise ValueError(
                f"its input {self.node.input[index]!r} depends on the model's input, and must be "
                "a constant; store it in the model"
            )
        return self.tensor(index).real_data

    def real(self, index: int) -> np.ndarray:
        """A constant input, in double precision."""
        return self.constant(index).astype(np.float64)

    def integer(self, index: int, role: str) -> int:
        """A constant input that is one whole number, of any type."""
        values = self.constant(index)
        if values.size != 1 or not float(values.item()).is_integer():
            raise ValueError(f"its {role} must be one whole number, and is {values!s:.60}")
        return int(values.item())

    def setting(self, name: str, index: int, default: Any = _REQUIRED) -> Any:
        """A list that older opsets give as attribute `name`, and newer ones as input `index`."""
        if self.has(index):
            values = tuple(self.constant(index).ravel().tolist())
            if name not in _FRACTIONS and not all(isinstance(value, int) for value in values):
                raise ValueError(f"its {name} must be integers, and are {values!r:.60}")
            if name in _AXES:
                _check_axes(values)
            return values
        return self.attribute(name, default)

    def axis(self, default: int) -> int:
        """The attribute `axis` of a node that combines the values along it, counted from 0."""
        axis = axis_of(self.attribute("axis", default), len(self.tensor(0).shape))
        if axis == 0:
            self.mixes_first_axis()
        return axis

    def shape(self, tensor: str) -> Shape:
        return self.editor.tensors[tensor].shape

    def source_shape(self, index: int) -> Shape:
        """An input's shape in the source model, with all samples of its batch."""
        shape = self.tensor(index).shape
        if self.is_constant(index) or not shape:
            return shape
        return (shape[0] * self.batch.size, *shape[1:])

    def mixes_first_axis(self) -> None:
        """Declare that the node moves or combines values along the first axis."""
        if self.batch.size > 1:
            raise NoBatchAxis

    def add(self, operator: str, inputs: Sequence[str], role: str = "", **attributes: Any) -> str:
        """Add a node. The one without a `role` gets the layer's name."""
        name = f"{self.name}_{role}" if role else self.name
        result = add_node(
            self.editor, operator, inputs, name=name, sources=(self.name,), **attributes
        )
        check_size(self.shape(result))
        return result

    def add_weights(self, role: str, values: np.ndarray, dtype: type = np.float32) -> str:
        values = values.astype(dtype, order="C")
        if not np.isfinite(values).all():
            raise ValueError(
                f"there is NaN or infinity in its {role}; check that training did not diverge, "
                "and that nothing is divided by zero"
            )
        return self.editor.add_constant(f"{self.name}.{role}", values)

    def add_parameter(
        self, role: str, index: int, arrange: Callable[[np.ndarray], np.ndarray], gain: float = 1.0
    ) -> str:
        """A constant input, moved by `arrange` and times `gain`. If quantized, it stays so."""
        values, tensor = self.constant(index), self.tensor(index)
        if tensor.quantization is None:
            # Two copies in double precision would be most of a large model's time and memory.
            return self.add_weights(role, arrange(values if gain == 1 else gain * self.real(index)))
        steps, scale = map(arrange, tensor.steps_and_scale)
        coded = constant_grid(steps, gain * scale, tensor.format)
        return self.editor.add_constant(f"{self.name}.{role}", *coded)

    def add_affine(
        self,
        operator: str,
        source: str,
        values: np.ndarray,
        role: str = "",
        dtype: type = np.float32,
        **attributes: Any,
    ) -> str:
        """Add or multiply by a constant, which gets as many axes as the result."""
        rank = len(self.shape(source))
        if values.ndim > rank or (values.ndim == rank and values.shape[:1] > (1,)):
            self.mixes_first_axis()
        operand = self.add_weights("constant", np.array(values, ndmin=rank), dtype)
        return self.add(operator, [source, operand], role, **attributes)

    def channels_last(self, source: str) -> str:
        rank = len(self.shape(source))
        return self.add("transpose", [source], "input", perm=(0, *range(2, rank), 1))

    def channels_first(self, source: str) -> str:
        rank = len(self.shape(source))
        return self.add("transpose", [source], "output", perm=(0, rank - 1, *range(1, rank - 1)))


@dataclass(frozen=True)
class Importer:
    """How to translate one ONNX operator.

    Attributes:
        translate: Returns the name of the tensor that holds the node's first output. Raises
            `ValueError`, with the cause, for a form that it cannot translate exactly.
        value_inputs: The inputs whose values the result depends on, where that is not all of
            them. Such a node is always translated; any other is evaluated if it reads constants.
        every_output: `translate` is called for each output that is used, and returns the one at
            `Call.output`.
    """

    translate: Callable[[Call], str]
    value_inputs: tuple[int, ...] | None = None
    every_output: bool = False


IMPORTERS: Registry[Importer] = Registry("ONNX operator")


def importer(
    *operators: str, value_inputs: tuple[int, ...] | None = None, every_output: bool = False
) -> Callable[[Callable[[Call], str]], Callable[[Call], str]]:
    """Register a function for `operators`, named as `Conv` or, outside ONNX, `domain.Name`."""

    def decorate(translate: Callable[[Call], str]) -> Callable[[Call], str]:
        IMPORTERS.register(*operators)(Importer(translate, value_inputs, every_output))
        return translate

    return decorate


def _check_axes(axes: Any) -> None:
    if any(abs(axis) > MOST_AXES for axis in np.ravel(axes).tolist()):
        raise ValueError(f"it names the axis {axes}, which no tensor has")


def element_type(number: int, owner: str = "its result") -> np.dtype:
    if number not in onnx.helper.get_all_tensor_dtypes():
        raise ValueError(f"{owner} has the type number {number}, which ONNX does not define")
    return onnx.helper.tensor_dtype_to_np_dtype(number)


def operator_name(node: onnx.NodeProto) -> str:
    """The node's key in `IMPORTERS`, if it has one."""
    name = node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"
    if name in IMPORTERS or node.domain.partition(".")[0] not in _QONNX_HOMES:
        return name
    home = QONNX_CHANNELS_LAST if node.domain.endswith(".channels_last") else QONNX
    return moved if (moved := f"{home}.{node.op_type}") in IMPORTERS else name
