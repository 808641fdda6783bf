"""What the translation of a Keras layer sees: one use of it, and the ONNX nodes so far."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import onnx

from hwgen.graph import NameManager
from hwgen.support.registry import Registry


@dataclass(frozen=True)
class Value:
    """A computed tensor. `shape` is Keras's, and `failures` are the layers that it waits for."""

    name: str
    shape: tuple[int | None, ...]
    failures: frozenset[str] = frozenset()
    is_whole: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)


@dataclass
class Draft:
    """The ONNX graph in the making. `carried` has the layers whose state outlasts a sample."""

    from_keras_2: bool = False
    names: NameManager = field(default_factory=NameManager)
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[onnx.TensorProto] = field(default_factory=list)
    carried: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    """`arguments` and `keywords` are those of the layer's call, with a `Value` for each tensor."""

    draft: Draft
    layer: Any
    name: str
    arguments: Sequence[Any]
    keywords: Mapping[str, Any]

    @property
    def source(self) -> Value:
        return self.arguments[0]

    @property
    def channels_first(self) -> bool:
        return getattr(self.layer, "data_format", None) == "channels_first"

    def part(self, layer: Any, role: str, *arguments: Any) -> "Call":
        """The call of a layer that this one holds."""
        name = f"{self.name}.{role}" if role else self.name
        return replace(self, layer=layer, name=name, arguments=arguments or self.arguments)

    def constant(self, values: Any, role: str = "constant", dtype: type = np.float32) -> str:
        name = self.draft.names.claim(f"{self.name}.{role}")
        self.draft.constants.append(onnx.numpy_helper.from_array(array(values, dtype), name))
        return name

    def integers(self, values: Any) -> str:
        return self.constant(values, dtype=np.int64)

    def add(self, operator: str, inputs: Sequence[Any], role: str = "", **attributes: Any) -> str:
        """Add a node. The one without a `role` gets the layer's name."""
        return self.add_several(operator, inputs, 1, role, **attributes)[0]

    def add_several(
        self, operator: str, inputs: Sequence[Any], results: int, role: str = "", **attributes: Any
    ) -> list[str]:
        """An input is a `Value`, a tensor's name or a real constant."""
        domain, _, kind = operator.rpartition(".")
        reads = [
            x.name if isinstance(x, Value) else x if isinstance(x, str) else self.constant(x)
            for x in inputs
        ]
        writes = [
            self.draft.names.claim(f"{self.name}.{role or kind.lower()}") for _ in range(results)
        ]
        # The ONNX frontend drops this prefix, and reads nothing into what follows it.
        name = f"node_{self.name}.{role}" if role else f"node_{self.name}"
        node = onnx.helper.make_node(kind, reads, writes, name, domain=domain, **attributes)
        self.draft.nodes.append(node)
        return writes

    def reshape(self, source: Value | str, shape: Sequence[int], role: str = "") -> str:
        """`shape` is that of one sample. A 0 keeps an axis as it is."""
        return self.add("Reshape", [source, self.integers([0, *shape])], role)

    def to_onnx_order(self, source: Value | str) -> Value | str:
        """ONNX has channels first. The passes cancel these transposes against the importers'."""
        rank = self.source.rank
        perm = (0, rank - 1, *range(1, rank - 1))
        return source if self.channels_first else self.add("Transpose", [source], "in", perm=perm)

    def to_keras_order(self, source: str) -> str:
        perm = (0, *range(2, self.source.rank), 1)
        return source if self.channels_first else self.add("Transpose", [source], "out", perm=perm)

    def along(self, values: Any, axis: int) -> np.ndarray:
        """A vector, shaped to run along an axis of the input."""
        return array(values).reshape(-1, *[1] * (self.source.rank - 1 - axis % self.source.rank))


def array(values: Any, dtype: type = np.float32) -> np.ndarray:
    """A variable or tensor of any of Keras's backends, or plain numbers."""
    if not isinstance(values, np.ndarray | np.generic | list | tuple | int | float):
        import keras

        values = keras.ops.convert_to_numpy(values)
    return np.asarray(values, dtype)


Translate = Callable[[Call], str | list[str]]

LAYERS: Registry[Translate] = Registry("Keras layer")
"""By the name of the class. A function of `keras.ops` has `ops.` in front.

A translation returns its results' names, or raises `ValueError` with the cause.
"""


def kind_of(layer: Any) -> str:
    """The layer's key in `LAYERS`. A class of the user's own has its module in front."""
    module, name = type(layer).__module__, type(layer).__name__
    if module.startswith("keras.src.ops."):
        return f"ops.{name}"
    return name if module.startswith(("keras.src.", "hgq.")) else f"{module}.{name}"
