"""The shapes and types of a model's inputs, for one sample."""

from collections.abc import Iterator, Sequence

import onnx

from hwgen.errors import InputError
from hwgen.frontends.onnx.call import Batch
from hwgen.graph import Tensor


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
        if not declared.HasField("shape") or not declared.elem_type:
            raise InputError(
                f"The input {value.name!r} is not a tensor of known shape and type. Export the "
                "model with fixed input shapes."
            )
        sizes = [axis.dim_value for axis in declared.shape.dim]
        if min(sizes[1:], default=1) < 1:
            shown = ", ".join(
                axis.dim_param or str(axis.dim_value or "?") for axis in declared.shape.dim
            )
            raise InputError(
                f"The input {value.name!r} has shape ({shown}), and hardware needs a fixed size "
                "for every axis after the batch. Export the model with fixed sizes, or set them "
                "with onnxruntime.tools.make_dynamic_shape_fixed."
            )
        if sizes:
            sizes[0] = max(1, sizes[0] // batch.size)
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        yield Tensor(value.name, tuple(sizes), dtype.name)
