"""Recover layer names from tensor names, in which the converter lists all that it fused."""

import re

from hwgen.frontends.tflite.file import ABSENT, StoredModel, StoredOperator

# The TensorFlow operations that tell a layer from the batch norm and activation fused with it.
_OWN_OPERATIONS = {
    "CONV_2D": "biasadd|conv[12]d|convolution",
    "DEPTHWISE_CONV_2D": "biasadd|depthwise",
    "FULLY_CONNECTED": "biasadd|matmul",
    "ADD": "add",
    "SUB": "sub",
    "MUL": "mul",
}


def layer_name(model: StoredModel, operator: StoredOperator) -> str:
    """`conv2d` for the result `model/re_lu/Relu;model/conv2d/BiasAdd;model/conv2d/Conv2D`."""
    results = _paths(model, operator.outputs[:1])
    own = _OWN_OPERATIONS.get(operator.kind)
    # A model's output has a made-up name, but the layer's constants still have theirs.
    constants = [i for i in operator.inputs if i != ABSENT and model.tensors[i].content]
    paths = results + _paths(model, constants)
    matches = [path for path in paths if own and re.match(own, path[-1], re.IGNORECASE)]
    if not (matches or results):
        return operator.kind.lower()
    scopes = (matches or results)[0][:-1]
    # The outermost scope is the model, which some files name twice.
    return ".".join([scope for scope in scopes if scope != scopes[0]] or scopes[:1])


def _paths(model: StoredModel, tensors: tuple[int, ...] | list[int]) -> list[list[str]]:
    parts = (part for index in tensors for part in model.tensors[index].name.split(";"))
    paths = (re.sub("/ReadVariableOp.*", "", part).split("/") for part in parts)
    return [path for path in paths if len(path) > 1 and all(path)]
