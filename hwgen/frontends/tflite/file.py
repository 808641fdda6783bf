"""The flatbuffer as plain records. All of it is read here, so damage shows in one place."""

import inspect
import math
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from hwgen.frontends.refusal import refusing
from hwgen.graph import Quantization, Shape, Tensor
from hwgen.graph.limits import MOST_AXES, NODES
from hwgen.support.errors import InputError

ABSENT = -1
Port = tuple[str, int]
_DEFAULT_SIGNATURE = "serving_default"
_CODE_TYPES = ("int4", "int8", "uint8", "int16", "int32", "int64")
_PLAIN_TYPES = (*_CODE_TYPES[1:], "float16", "float32", "float64", "bool")


@dataclass(frozen=True, eq=False)
class StoredTensor:
    """A tensor as the file states it, which need not make sense."""

    name: str
    shape: Shape
    dtype: str
    content: bytes
    scale: np.ndarray
    zero_point: np.ndarray
    axis: int
    is_sparse: bool
    is_variable: bool
    open_axes: tuple[int, ...]
    """`shape` has a placeholder for these, as a rule 1."""

    def decoded(self) -> Tensor:
        """Raises `ValueError` for what hwgen cannot hold."""
        if self.dtype not in (*_PLAIN_TYPES, "int4"):
            raise ValueError(f"{self.name!r} has the unsupported type {self.dtype}")
        if self.is_sparse or self.is_variable:
            kind = "sparse" if self.is_sparse else "a variable"
            raise ValueError(f"{self.name!r} is {kind}; convert the model without that feature")
        if len(self.shape) > MOST_AXES:
            raise ValueError(f"{self.name!r} has {len(self.shape)} axes; hwgen takes {MOST_AXES}")
        if self.dtype == "int4" and not (self.content or self.scale.size):
            raise ValueError(f"{self.name!r} has the type int4 and no scale; quantize it")
        dtype = "int8" if self.dtype == "int4" else self.dtype
        return Tensor(self.name, self.shape, dtype, self._data(), self._grid(dtype))

    def _data(self) -> np.ndarray | None:
        if not self.content and 0 not in self.shape:
            return None
        count, packed = math.prod(self.shape), self.dtype == "int4"
        size = -(-count // 2) if packed else count * np.dtype(self.dtype).itemsize
        if len(self.content) < size or min(self.shape, default=0) < 0:
            raise ValueError(
                f"{self.name!r} has {len(self.content)} bytes for the shape {self.shape}; "
                "the file is damaged"
            )
        if packed:
            pairs = np.frombuffer(self.content, np.int8, size)
            return np.stack([pairs << 4 >> 4, pairs >> 4], -1).ravel()[:count].reshape(self.shape)
        return np.frombuffer(self.content, self.dtype, count).reshape(self.shape)

    def _grid(self, dtype: str) -> Quantization | None:
        # Old converters leave scales on float tensors, and a scale of zero on shapes and biases.
        if self.dtype not in _CODE_TYPES or not self.scale.size:
            return None
        limits = np.iinfo(dtype)
        if limits.bits > 16 and not self.scale.any():
            return None
        is_nibble = self.dtype == "int4" and not self.content
        low, high = (-8, 7) if is_nibble else (limits.min, limits.max)
        scale, zero_point = self.scale.astype(np.float64), self.zero_point
        if zero_point.size != scale.size:
            zero_point = np.full(scale.size, zero_point[0] if zero_point.size else 0)
        if scale.size == 1:
            return Quantization(scale.reshape(()), zero_point.reshape(()), low, high)
        # The bias of a depthwise layer often names the axis of the weights.
        axis = 0 if len(self.shape) == 1 else self.axis
        if axis < 0 or self.shape[axis : axis + 1] != scale.shape:
            raise ValueError(
                f"{self.name!r} has {scale.size} scales for axis {axis} of {self.shape}"
            )
        return Quantization(scale, zero_point, low, high, axis)


@dataclass(frozen=True, eq=False)
class StoredOperator:
    """`options` has the schema's field names, such as `StrideH`. Tensors are positions."""

    kind: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class StoredModel:
    """One subgraph. `inputs` and `outputs` have each port's name and tensor.

    `setups` are the subgraphs that it runs once, before its first frame.
    """

    tensors: tuple[StoredTensor, ...]
    operators: tuple[StoredOperator, ...]
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    setups: tuple["StoredModel", ...] = ()


def read_model(content: bytes, name: str, signature: str | None = None) -> StoredModel:
    if content[4:8] != b"TFL3":
        raise InputError(
            f"{name} is not a TFLite model: it lacks the mark 'TFL3'. "
            "Convert the model with tf.lite.TFLiteConverter, or copy the file again."
        )
    try:
        return _Reader(content, name).model(signature)
    except (struct.error, ValueError, TypeError, IndexError, OverflowError) as error:
        raise InputError(
            f"{name} is damaged or cut short ({error}). Copy or convert it again."
        ) from error


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if type(number) is int}


def _vector(table: Any, field: str, dtype: type = np.int64) -> np.ndarray:
    if table is None or not getattr(table, f"{field}Length")():
        return np.zeros(0, dtype)
    return getattr(table, f"{field}AsNumpy")().astype(dtype)


def _text(stored: bytes | None) -> str:
    return (stored or b"").decode(errors="replace")


def _entry(table: Any, field: str, index: int) -> Any:
    """Flatbuffers check no index."""
    if not 0 <= index < getattr(table, f"{field}Length")():
        raise IndexError(f"entry {index} of its {field.lower()} is missing")
    return getattr(table, field)(index)


class _Reader:
    def __init__(self, content: bytes, name: str) -> None:
        import tflite  # a few hundred modules, which only this format needs

        self._schema, self._content, self._name = tflite, content, name
        self._buffer = cache(self._read_buffer)  # any number of tensors can share one
        self._root = tflite.Model.GetRootAs(content)
        self._types = _names(tflite.TensorType)
        self._kinds = _names(tflite.BuiltinOperator)
        self._option_tables = _names(tflite.BuiltinOptions)

    def _signature(self, wanted: str | None) -> Any:
        """None for a file without any, whose first subgraph is the model."""
        found = {
            _text(each.SignatureKey()): each for each in self._list(self._root, "SignatureDefs")
        }
        if wanted is None and len(found) < 2:
            return next(iter(found.values()), None)
        key = _DEFAULT_SIGNATURE if wanted is None else wanted
        if key not in found:
            advice = f"Choose one of {', '.join(map(repr, found))} with --signature NAME."
            raise InputError(
                f"{self._name} has no signature {key!r}. "
                + (advice if found else "It has none at all, so leave --signature out.")
            )
        return found[key]

    def _list(self, table: Any, field: str) -> Iterator[Any]:
        count = getattr(table, f"{field}Length")()
        # An entry takes at least four bytes, so a longer list is damage and not a large model.
        if count > len(self._content) // 4:
            raise ValueError(f"it lists more {field.lower()} than it has room for")
        return map(getattr(table, field), range(count))

    def _ports(self, graph: Any, signature: Any, side: str) -> tuple[Port, ...]:
        """In the subgraph's order, with the signature's names or else with the tensors'."""
        named = defaultdict(list)
        for entry in self._list(signature, side) if signature else ():
            named[entry.TensorIndex()].append(_text(entry.Name()))
        indices = dict.fromkeys(_vector(graph, side).tolist())
        if missing := {*indices, *named}.difference(range(graph.TensorsLength())):
            raise IndexError(f"tensor {min(missing)} is missing")
        return tuple(
            (name, index)
            for index in indices
            for name in named[index] or [_text(graph.Tensors(index).Name())]
        )

    def model(self, wanted: str | None) -> StoredModel:
        signature = self._signature(wanted)
        model = self._subgraph(signature.SubgraphIndex() if signature else 0, signature)
        if not (model.inputs and model.outputs):
            raise ValueError("it has no inputs or no outputs")
        calls = (operator for operator in model.operators if operator.kind == "CALL_ONCE")
        setups = dict.fromkeys(call.options.get("InitSubgraphIndex", 0) for call in calls)
        return replace(model, setups=tuple(map(self._subgraph, setups)))

    def _subgraph(self, index: int, signature: Any = None) -> StoredModel:
        graph = _entry(self._root, "Subgraphs", index)
        tensors, operators = self._list(graph, "Tensors"), self._list(graph, "Operators")
        with refusing(self._name):
            NODES.check(graph.OperatorsLength(), "it has")
        model = StoredModel(
            tuple(map(self._tensor, tensors)),
            tuple(map(self._operator, operators)),
            self._ports(graph, signature, "Inputs"),
            self._ports(graph, signature, "Outputs"),
        )
        used: set[int] = set()
        for operator in model.operators:
            used.update(operator.outputs, set(operator.inputs) - {ABSENT})
        if missing := used.difference(range(len(model.tensors))):
            raise IndexError(f"tensor {min(missing)} is missing")
        return model

    def _tensor(self, table: Any) -> StoredTensor:
        grid = table.Quantization()
        with np.errstate(invalid="ignore"):  # a scale that is NaN is refused by name
            scale = _vector(grid, "Scale", np.float64)
        return StoredTensor(
            name=_text(table.Name()),
            shape=tuple(_vector(table, "Shape").tolist()),
            dtype=self._types.get(table.Type(), f"number {table.Type()}").lower(),
            content=self._buffer(table.Buffer()),
            scale=scale,
            zero_point=_vector(grid, "ZeroPoint"),
            axis=grid.QuantizedDimension() if grid else 0,
            is_sparse=table.Sparsity() is not None,
            is_variable=table.IsVariable(),
            open_axes=tuple(np.flatnonzero(_vector(table, "ShapeSignature") < 0).tolist()),
        )

    def _read_buffer(self, index: int) -> bytes:
        if index == 0:
            return b""
        buffer = _entry(self._root, "Buffers", index)
        if buffer.Offset() <= 1:
            return _vector(buffer, "Data", np.uint8).tobytes()
        # Newer converters can put the weights behind the flatbuffer.
        end = buffer.Offset() + buffer.Size()
        if end > len(self._content):
            raise IndexError(f"buffer {index} ends after the file")
        return self._content[buffer.Offset() : end]

    def _operator(self, table: Any) -> StoredOperator:
        code = _entry(self._root, "OperatorCodes", table.OpcodeIndex())
        kind = self._kinds.get(code.BuiltinCode(), f"Operator number {code.BuiltinCode()}")
        return StoredOperator(
            f"The custom {_text(code.CustomCode())!r}" if kind == "CUSTOM" else kind,
            tuple(_vector(table, "Inputs").tolist()),
            tuple(_vector(table, "Outputs").tolist()),
            self._options(table),
        )

    def _options(self, operator: Any) -> dict[str, Any]:
        stored = operator.BuiltinOptions()
        kind = getattr(
            self._schema, self._option_tables.get(operator.BuiltinOptionsType(), ""), None
        )
        if stored is None or kind is None:
            custom = _vector(operator, "CustomOptions", np.uint8).tobytes()
            return {"Custom": custom} if custom else {}
        table, options = kind(), {}
        table.Init(stored.Bytes, stored.Pos)
        for field, read in vars(kind).items():
            if field.endswith("AsNumpy"):
                field = field.removesuffix("AsNumpy")
                options[field] = tuple(_vector(table, field).tolist())
            elif inspect.isfunction(read) and read.__code__.co_argcount == 1:
                options[field] = read(table)
        return options
