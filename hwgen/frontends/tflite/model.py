"""Translate a TFLite model, operator by operator, and report everything that is in the way."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from hwgen.frontends.refusal import import_refusal, refusing
from hwgen.frontends.sizes import NO_SIZES, UNNAMED, OpenShape, Sizes
from hwgen.frontends.tflite.call import (
    FOLDERS,
    IMPORTERS,
    SEVERAL_RESULTS,
    Call,
    check_single_scale,
)
from hwgen.frontends.tflite.cut import with_outputs
from hwgen.frontends.tflite.detection import split_detector
from hwgen.frontends.tflite.file import (
    ABSENT,
    StoredModel,
    StoredOperator,
    StoredTensor,
    read_model,
)
from hwgen.frontends.tflite.names import layer_name
from hwgen.frontends.tflite.recurrent import FUSED_LSTM, OWN_STATE
from hwgen.frontends.tflite.variables import (
    Variable,
    add_variable,
    assign_variable,
    first_value,
    without_variables,
)
from hwgen.graph import Graph, GraphEditor, NameManager, Shape, Tensor
from hwgen.graph.limits import FoldingAllowance, check_size
from hwgen.graph.loops import reachable
from hwgen.graph.state import states_of, with_states
from hwgen.ops.builder import add_node
from hwgen.support.errors import InputError


def load_tflite(
    path: Path, outputs: Sequence[str] = (), sizes: Sizes = NO_SIZES, signature: str | None = None
) -> Graph:
    model = read_model(path.read_bytes(), str(path), signature)
    return _imported(with_outputs(model, outputs) if outputs else model, path.stem, sizes)


def import_tflite(content: bytes, name: str) -> Graph:
    """One frame of the model in the bytes of a .tflite file."""
    return _imported(read_model(content, name), name, NO_SIZES)


def _imported(model: StoredModel, name: str, sizes: Sizes) -> Graph:
    with refusing(name):
        model, with_last_step = split_detector(model)
    graph = _Translation(model, name).run(sizes)
    with refusing(name):
        return with_last_step(graph)


class _Translation:
    """Goes on after a failure, without the tensors that are lost, to find the other failures."""

    def __init__(self, model: StoredModel, name: str) -> None:
        try:
            model, self._variables = without_variables(model)
        except ValueError as error:
            raise InputError(f"Cannot read {name}: {error}.") from error
        self._model = model
        self._editor = GraphEditor(name=name)
        # Names in the file can be empty or repeat. The graph's edge has the first choice.
        self._names: dict[int, str] = {}
        for wanted, index in model.inputs:
            self._names.setdefault(index, self._editor.tensor_names.claim(wanted or "input"))
        self._inputs = dict(self._names)
        self._outputs: dict[str, int] = {}
        for wanted, index in model.outputs:
            name = self._editor.tensor_names.claim(wanted or "output")
            self._outputs[name] = index
            self._names.setdefault(index, name)
        self._values: dict[int, Tensor] = {}
        self._lost: set[int] = set()
        self._folding = FoldingAllowance()
        self._unsupported: defaultdict[str, list[str]] = defaultdict(list)
        self._problems: list[str] = []

    def run(self, sizes: Sizes = NO_SIZES) -> Graph:
        shapes = _input_shapes({n: self._model.tensors[i] for i, n in self._inputs.items()}, sizes)
        for index, name in self._inputs.items():
            try:
                self._add_input(index, shapes[name])
            except ValueError as error:
                self._problems.append(f"Input {self._names[index]!r}: {error}.")
                self._lost.add(index)
        operators, variables = self._needed()
        firsts = {}
        for variable in variables:
            with self._noting(variable):
                firsts[variable] = first_value(
                    self._model, variable, self._declared(variable.before)
                )
                read = add_variable(self._editor, variable, firsts[variable])
                self._values[variable.before] = read
        layers = NameManager()
        for operator in operators:
            name = layers.claim(layer_name(self._model, operator))
            try:
                with np.errstate(all="ignore"):  # what is not finite is refused by name
                    self._translate(operator, name)
            except ValueError as error:
                self._problems.append(f"{operator.kind} {name!r}: {error}.")
            self._lost.update(set(operator.outputs) - self._values.keys())
        for variable, first in firsts.items():
            if variable.after is not None and variable.after not in self._lost:
                with self._noting(variable):
                    read = self._values[variable.before]
                    assign_variable(self._editor, read, self._read(variable.after), first)
        if self._unsupported or self._problems:
            raise import_refusal(self._editor.name, self._unsupported, self._problems, IMPORTERS)
        for name, index in self._outputs.items():
            self._add_output(name, index)
        if any(t.quantization for t in self._values.values() if t.data is None):
            self._editor.metadata |= {"rounding": "twice", "runtime": "tflite"}
        return with_states(self._editor.finish(), states_of(self._editor))

    def _name(self, index: int, fallback: str) -> str:
        if index not in self._names:
            wanted = self._model.tensors[index].name or fallback
            self._names[index] = self._editor.tensor_names.claim(wanted)
        return self._names[index]

    def _declared(self, index: int) -> Tensor:
        """A computed tensor as the file declares it."""
        tensor = replace(self._model.tensors[index].decoded(), data=None)
        if tensor.quantization is not None:
            check_single_scale(tensor)
        return tensor

    def _add_input(self, index: int, shape: Shape) -> None:
        tensor = replace(self._declared(index), name=self._names[index])
        check_size(shape)
        self._values[index] = self._editor.tensors[tensor.name] = replace(tensor, shape=shape)
        self._editor.inputs.append(tensor.name)

    @contextmanager
    def _noting(self, variable: Variable) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self._problems.append(f"Variable {variable.name!r}: {error}.")
            self._lost.add(variable.before)

    def _needed(self) -> tuple[list[StoredOperator], list[Variable]]:
        """What the outputs depend on, in this frame or through a variable in a later one."""
        sources: defaultdict[int, list[int]] = defaultdict(list)
        for operator in self._model.operators:
            for index in operator.outputs:
                sources[index] += operator.inputs
        sources |= {v.before: [v.after] for v in self._variables if v.after is not None}
        needed = reachable(self._outputs.values(), sources)
        return (
            [op for op in self._model.operators if needed.intersection(op.outputs)],
            [variable for variable in self._variables if variable.before in needed],
        )

    def _read(self, index: int) -> Tensor:
        if index not in self._values:
            tensor = self._model.tensors[index].decoded()
            if tensor.data is None:
                raise ValueError(f"it reads {tensor.name!r}, which nothing before it computes")
            tensor = replace(tensor, name=self._name(index, "constant"))
            self._values[index] = self._editor.tensors[tensor.name] = tensor
        return self._values[index]

    def _own_state(self, index: int) -> Tensor:
        """A variable that belongs to one layer, which starts it at zero."""
        if sum(operator.inputs.count(index) for operator in self._model.operators) > 1:
            raise ValueError("it shares its state with another layer; give each its own")
        return replace(self._model.tensors[index], is_variable=False, content=b"").decoded()

    def _translate(self, operator: StoredOperator, name: str) -> None:
        kind = operator.kind
        if kind not in IMPORTERS and kind not in FOLDERS:
            self._unsupported[kind].append(name)
            return
        if self._lost.intersection(operator.inputs):
            return
        for position in range(len(operator.outputs)):
            self._translate_result(operator, name, position)

    def _translate_result(self, operator: StoredOperator, name: str, position: int) -> None:
        kind, index = operator.kind, operator.outputs[position]
        if (len(operator.outputs) > 1 and kind not in SEVERAL_RESULTS) or index in self._values:
            raise ValueError("it does not have one result of its own; the file is damaged")
        own = OWN_STATE if kind == FUSED_LSTM else ()
        inputs = [
            None if i == ABSENT else self._own_state(i) if place in own else self._read(i)
            for place, i in enumerate(operator.inputs)
        ]
        call = Call(self._editor, operator, name, inputs, self._declared(index), position)
        if kind in FOLDERS and all(tensor.data is not None for tensor in inputs if tensor):
            result = call.add_constant(FOLDERS[kind](call), call.result.quantization)
        elif kind in IMPORTERS:
            result = IMPORTERS[kind](call)
        else:
            self._unsupported[kind].append(name)
            return
        if self._editor.producer(result):
            _check_computed(self._editor.tensors[result], kind)
            self._editor.rename(result, self._name(index, name))
            result = self._names[index]
        self._values[index] = self._editor.tensors[result]
        if (data := self._values[index].data) is not None:
            self._folding.count(
                data.size, [t.data.size for t in inputs if t and t.data is not None]
            )

    def _add_output(self, name: str, index: int) -> None:
        tensor = self._values.get(index)
        if tensor is None or tensor.data is not None:
            raise InputError(
                f"The output {name!r} of {self._editor.name} does not depend on the values of any "
                "input. Convert the model without it."
            )
        if tensor.name != name:
            copy = add_node(self._editor, "reshape", [tensor.name], name=name, shape=tensor.shape)
            self._editor.rename(copy, name)
            self._editor.tensors[name] = replace(tensor, name=name)
        self._editor.outputs.append(name)


def _input_shapes(inputs: Mapping[str, StoredTensor], sizes: Sizes) -> dict[str, Shape]:
    """A size above 1 that is stored for an open axis is the runtimes' default, and so hwgen's."""
    declared: dict[str, OpenShape] = {}
    stored = {}
    for name, tensor in inputs.items():
        is_open = [size < 1 or axis in tensor.open_axes for axis, size in enumerate(tensor.shape)]
        pairs = list(zip(tensor.shape, is_open, strict=True))
        declared[name] = tuple(UNNAMED if free else size for size, free in pairs)
        if all(size > 1 for size, free in pairs[1:] if free):
            stored[name] = tensor.shape[1:]
    return {
        name: tuple(size if isinstance(size, int) else 1 for size in shape)
        for name, shape in sizes.fixed(declared, stored).items()
    }


def _check_computed(tensor: Tensor, kind: str) -> None:
    is_plain = tensor.dtype in ("bool", "int32", "int64") or kind == "CAST"
    if (
        tensor.quantization is None
        and not is_plain
        and not np.issubdtype(tensor.dtype, np.floating)
    ):
        raise ValueError(f"its result has the type {tensor.dtype} and no scale; quantize it")
