"""The shapes and types of a model's inputs, for one sample."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import onnx

from hwgen.frontends.onnx.call import Batch, element_type
from hwgen.frontends.refusal import refusing
from hwgen.frontends.sizes import UNNAMED, OpenShape, Sizes
from hwgen.graph import Tensor
from hwgen.graph.consistency import check_port_type
from hwgen.graph.limits import BATCH, check_size
from hwgen.support.errors import InputError


def fix_sizes(
    graph: onnx.GraphProto, inputs: Sequence[onnx.ValueInfoProto], sizes: Sizes
) -> list[onnx.ValueInfoProto]:
    """Copies of the inputs with a size for every open axis after the batch."""
    declared = {value.name: _declared_shape(value) for value in inputs}
    if len(declared) < len(inputs):
        [(twice, _)] = Counter(value.name for value in inputs).most_common(1)
        raise InputError(f"The model has several inputs named {twice!r}. Export it again.")
    if name := next(_caches(graph, declared), None):
        raise InputError(
            f"The input {name!r} has no fixed length and is extended by the model, "
            "as a decoder's cache of keys and values is. Hardware has fixed shapes: "
            "export the model without the cache (use_cache=False)."
        )
    shapes, fixed = sizes.fixed(declared), [copy.deepcopy(value) for value in inputs]
    for value in fixed:
        for axis, size in zip(value.type.tensor_type.shape.dim, shapes[value.name], strict=True):
            if isinstance(size, int):
                axis.dim_value = size
    return fixed


def _declared_shape(value: onnx.ValueInfoProto) -> OpenShape:
    declared = value.type.tensor_type
    if not declared.HasField("shape") or not declared.elem_type:
        raise InputError(
            f"The input {value.name!r} is not a tensor of known shape and type. Export the "
            "model with fixed input shapes."
        )
    return tuple(
        axis.dim_value if axis.dim_value > 0 else axis.dim_param or UNNAMED
        for axis in declared.shape.dim
    )


def _caches(graph: onnx.GraphProto, shapes: Mapping[str, OpenShape]) -> Iterator[str]:
    """The inputs of four or more axes that the model extends along an open one."""
    for node in (node for node in graph.node if node.op_type == "Concat"):
        axis = next((each.i for each in node.attribute if each.name == "axis"), 0)
        for name in node.input:
            shape = shapes.get(name, ())
            if len(shape) > 3 and axis % len(shape) and isinstance(shape[axis % len(shape)], str):
                yield name


def find_batch(inputs: Sequence[onnx.ValueInfoProto]) -> Batch:
    """The first axis is the batch if it is open, or all inputs agree on it and have more axes."""
    shapes = [value.type.tensor_type.shape.dim for value in inputs]
    if any(shape and shape[0].dim_value < 1 for shape in shapes):
        return Batch(symbolic=True)
    sizes = {shape[0].dim_value if len(shape) > 1 else 1 for shape in shapes}
    return Batch(sizes.pop()) if len(sizes) == 1 else Batch()


def read_inputs(inputs: Sequence[onnx.ValueInfoProto], batch: Batch) -> Iterator[Tensor]:
    for value in inputs:
        declared = value.type.tensor_type
        sizes = [axis.dim_value for axis in declared.shape.dim]
        if sizes:
            sizes[0] = max(1, sizes[0] // batch.size)
        with refusing(f"the input {value.name!r}"):
            check_size(tuple(sizes))
            BATCH.check(batch.size, "it has a batch of")
            dtype = element_type(declared.elem_type, "it")
            if "int" in dtype.name:  # the importers look up the limits of its codes
                check_port_type(dtype.name)
        yield Tensor(value.name, tuple(sizes), dtype.name)
