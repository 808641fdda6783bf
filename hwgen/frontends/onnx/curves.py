"""Importers for smooth activation functions and softmax."""

import numpy as np

from hwgen.frontends.onnx.call import Call, importer

_CURVES = {"Sigmoid": "sigmoid", "Tanh": "tanh", "HardSwish": "hard_swish"}
_SINGLE_AXIS_OPSET = 13


@importer(*_CURVES)
def _curve(call: Call) -> str:
    return call.add(_CURVES[call.node.op_type], [call.activation(0)])


@importer("HardSigmoid")
def _hard_sigmoid(call: Call) -> str:
    slope, centre = np.array(call.attribute("alpha", 0.2)), np.array(call.attribute("beta", 0.5))
    scaled = call.add_affine("mul", call.activation(0), slope)
    return call.add(
        "clip", [call.add_affine("add", scaled, centre, "shift")], "clip", low=0.0, high=1.0
    )


@importer("Softmax")
def _softmax(call: Call) -> str:
    """Before opset 13, softmax runs over `axis` and all later axes together."""
    source = call.activation(0)
    rank, single = len(call.shape(source)), call.opset >= _SINGLE_AXIS_OPSET
    axis = call.attribute("axis", -1 if single else 1)
    if not -rank <= axis < rank:
        raise ValueError(f"its input has {rank} axes, so there is no axis {axis}")
    axis %= rank
    if axis == 0:
        call.mixes_first_axis()
    axes = (axis,) if single else tuple(range(axis, rank))
    return call.add("softmax", [source], axes=axes, beta=1.0)
