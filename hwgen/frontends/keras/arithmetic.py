"""Activations, merges, norms and reductions."""

from functools import partial, reduce
from typing import Any

import numpy as np
import onnx

from hwgen.frontends.keras.call import LAYERS, Call, Value, array, kind_of

_FUNCTIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "celu": ("Celu", {}),
    "elu": ("Elu", {}),
    "exponential": ("Exp", {}),
    "gelu": ("Gelu", {}),
    "hard_sigmoid": ("HardSigmoid", {}),
    "hard_silu": ("HardSwish", {}),
    "leaky_relu": ("LeakyRelu", {"alpha": 0.2}),
    "linear": ("Identity", {}),
    "log_softmax": ("LogSoftmax", {}),
    "mish": ("Mish", {}),
    "relu": ("Relu", {}),
    "selu": ("Selu", {}),
    "sigmoid": ("Sigmoid", {}),
    "softmax": ("Softmax", {}),
    "softplus": ("Softplus", {}),
    "softsign": ("Softsign", {}),
    "tanh": ("Tanh", {}),
}
_CLIPS = {"relu6": (0.0, 6.0), "hard_tanh": (-1.0, 1.0)}
ACTIVATIONS = (*_FUNCTIONS, *_CLIPS, "silu")
_ACTIVATION_LAYERS = ("ELU", "LeakyReLU", "ReLU")
_LEAST_DEVIATION = 1e-7


def activation_name(function: Any) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    if not getattr(function, "__module__", "").startswith("keras.") or name not in ACTIVATIONS:
        raise ValueError(f"its activation {name} is none of Keras's {', '.join(ACTIVATIONS)}")
    return name


def hard_sigmoid_slope(call: Call) -> float:
    return 0.2 if call.draft.from_keras_2 else 1 / 6


def activated(call: Call, source: str) -> str:
    """`source` after the activation that a layer has built in."""
    if (kind := kind_of(call.layer.activation)) in _ACTIVATION_LAYERS:
        return str(LAYERS[kind](call.part(call.layer.activation, "activation", source)))
    name = "linear" if call.layer.activation is None else activation_name(call.layer.activation)
    return source if name == "linear" else _function(name, call, source, name)


def _function(name: str, call: Call, source: Value | str | None = None, role: str = "") -> str:
    source = source or call.source
    if name in _CLIPS:
        return call.add("Clip", [source, *_CLIPS[name]], role)
    if name == "silu":
        return call.add("Mul", [source, call.add("Sigmoid", [source], "gate")], role)
    operator, attributes = _FUNCTIONS[name]
    if name == "hard_sigmoid":
        attributes = {"alpha": hard_sigmoid_slope(call)}
    return call.add(operator, [source], role, **attributes)


def _plain(operator: str, call: Call) -> str:
    return call.add(operator, call.arguments)


for _name in ("Relu", "Relu6", "Sigmoid", "Silu", "Tanh", "Softplus", "Softsign", "Selu"):
    LAYERS.add(f"ops.{_name}", partial(_function, _name.lower()))
for _name, _operator in {
    "Absolute": "Abs",
    "Add": "Add",
    "Divide": "Div",
    "Exp": "Exp",
    "Log": "Log",
    "Matmul": "MatMul",
    "Maximum": "Max",
    "Minimum": "Min",
    "Multiply": "Mul",
    "Negative": "Neg",
    "Power": "Pow",
    "Sqrt": "Sqrt",
    "Subtract": "Sub",
    "TrueDivide": "Div",
}.items():
    LAYERS.add(f"ops.{_name}", partial(_plain, _operator))


@LAYERS.register("Activation")
def _activation(call: Call) -> str:
    if kind_of(call.layer.activation) in _ACTIVATION_LAYERS:
        return activated(call, call.source.name)
    return _function(activation_name(call.layer.activation), call)


@LAYERS.register("ReLU")
def _relu(call: Call) -> str:
    slope, top = float(call.layer.negative_slope), call.layer.max_value
    if (threshold := float(call.layer.threshold)) and slope:
        raise ValueError("it has a threshold and a slope; train it with only one of them")
    if not (slope or threshold):
        return call.add("Clip", [call.source, 0.0, *([] if top is None else [top])])
    operator = "ThresholdedRelu" if threshold else "LeakyRelu"
    bent = call.add(operator, [call.source], alpha=threshold or slope)
    return bent if top is None else call.add("Clip", [bent, "", top], "limit")


@LAYERS.register("LeakyReLU")
def _leaky_relu(call: Call) -> str:
    return call.add("LeakyRelu", [call.source], alpha=float(call.layer.negative_slope))


@LAYERS.register("ELU")
def _elu(call: Call) -> str:
    return call.add("Elu", [call.source], alpha=float(call.layer.alpha))


@LAYERS.register("PReLU")
def _prelu(call: Call) -> str:
    return call.add("PRelu", [call.source, call.layer.alpha])


@LAYERS.register("Softmax", "ops.Softmax")
def _softmax(call: Call) -> str:
    axes = np.ravel(call.layer.axis).tolist()
    if len(axes) > 1 or axes == [None]:
        raise ValueError("it has several axes; reshape its input, and use one axis")
    return call.add("Softmax", [call.source], axis=axes[0])


def _merge(operator: str, call: Call) -> str:
    parts = call.arguments[0]
    rank = max(part.rank for part in parts)
    # Keras gives a shorter input its missing axes right after the batch.
    *first, last = (
        call.add("Unsqueeze", [x, call.integers([*range(1, 1 + rank - x.rank)])], "axes")
        if x.rank < rank
        else x
        for x in parts
    )
    if not first:
        return call.add("Identity", [last])
    return call.add(operator, [reduce(lambda *x: call.add(operator, x, "part"), first), last])


for _name in ("Add", "Subtract", "Multiply", "Maximum", "Minimum"):
    LAYERS.add(_name, partial(_merge, _name[:3]))


@LAYERS.register("Average")
def _average(call: Call) -> str:
    return call.add("Mul", [_merge("Add", call), 1 / len(call.arguments[0])], "mean")


@LAYERS.register("Dot")
def _dot(call: Call) -> str:
    pair = list(call.arguments[0])
    axes = [axis % x.rank for axis, x in zip(np.resize(call.layer.axes, 2), pair, strict=True)]
    if {x.rank for x in pair} not in ({2}, {3}):
        raise ValueError("its inputs are not two vectors or two matrices; reshape them")
    sides: list[Any] = pair
    if call.layer.normalize:
        sides = [
            call.add("LpNormalization", [x], "unit", axis=int(axis), p=2)
            for x, axis in zip(pair, axes, strict=True)
        ]
    if pair[0].rank == 2:
        return call.add("ReduceSum", [call.add("Mul", sides, "products"), call.integers([1])])
    sides = [
        x if axis == wanted else call.add("Transpose", [x], "in", perm=(0, 2, 1))
        for x, axis, wanted in zip(sides, axes, (2, 1), strict=True)
    ]
    return call.add("MatMul", sides)


@LAYERS.register("ops.Cast")
def _cast(call: Call) -> str:
    dtype = np.dtype("float32" if "float" in call.layer.dtype else call.layer.dtype)
    return call.add("Cast", [call.source], to=onnx.helper.np_dtype_to_tensor_dtype(dtype))


def _reduction(operator: str, call: Call) -> str:
    if call.layer.axis is None:
        raise ValueError("it runs over the whole batch; give it an axis")
    if getattr(call.layer, "initial", None) is not None:
        raise ValueError("it has an initial value; put ops.maximum or ops.minimum after it")
    axes = call.integers(np.ravel(call.layer.axis))
    return call.add(operator, [call.source, axes], keepdims=int(call.layer.keepdims))


for _name in ("Mean", "Sum", "Max", "Min"):
    LAYERS.add(f"ops.{_name}", partial(_reduction, f"Reduce{_name}"))


@LAYERS.register("Rescaling")
def _rescaling(call: Call) -> str:
    import keras

    scale, offset = array(call.layer.scale), array(call.layer.offset)
    if keras.config.image_data_format() == "channels_first" and scale.ndim:
        raise ValueError("its factors depend on Keras's image_data_format; use channels_last")
    return call.add("Add", [call.add("Mul", [call.source, scale]), offset], "offset")


@LAYERS.register("Normalization")
def _normalization(call: Call) -> str:
    mean = array(call.layer.mean)
    deviation = np.maximum(np.sqrt(array(call.layer.variance)), _LEAST_DEVIATION)
    if call.layer.invert:
        return call.add("Add", [call.add("Mul", [call.source, deviation]), mean], "mean")
    return call.add("Div", [call.add("Sub", [call.source, mean], "mean"), deviation])


@LAYERS.register("BatchNormalization")
def _batch_norm(call: Call) -> str:
    layer, source = call.layer, call.source
    axis = call.keywords.get("axis", layer.axis) % source.rank
    size = source.shape[axis]
    gain = layer.gamma if layer.scale else np.ones(size or 1)
    shift = layer.beta if layer.center else np.zeros(size or 1)
    perm = list(range(source.rank))
    perm.insert(1, perm.pop(axis))
    moved = call.add("Transpose", [source], "in", perm=perm) if axis != 1 else source
    constants = gain, shift, layer.moving_mean, layer.moving_variance
    result = call.add("BatchNormalization", [moved, *constants], epsilon=float(layer.epsilon))
    back = np.argsort(perm).tolist()
    return call.add("Transpose", [result], "out", perm=back) if axis != 1 else result


def _last_axes(call: Call) -> int:
    """The first of the axes that a norm runs over."""
    axes = sorted(axis % call.source.rank for axis in np.ravel(call.layer.axis).tolist())
    if axes != list(range(axes[0], call.source.rank)):
        raise ValueError("its axes are not the last ones; put a Permute before it")
    return axes[0]


@LAYERS.register("LayerNormalization")
def _layer_norm(call: Call) -> str:
    layer, axis = call.layer, _last_axes(call)
    if layer.rms_scaling:
        raise ValueError("it has rms_scaling; use RMSNormalization")
    gain = np.ones(1) if layer.gamma is None else layer.gamma
    inputs = [call.source, gain, *([] if layer.beta is None else [layer.beta])]
    return call.add("LayerNormalization", inputs, axis=axis, epsilon=float(layer.epsilon))


@LAYERS.register("RMSNormalization")
def _rms_norm(call: Call) -> str:
    settings = {"axis": _last_axes(call), "epsilon": float(call.layer.epsilon)}
    return call.add("RMSNormalization", [call.source, call.layer.scale], "", **settings)


@LAYERS.register("UnitNormalization")
def _unit_norm(call: Call) -> str:
    if _last_axes(call) != call.source.rank - 1:
        raise ValueError("it runs over several axes; flatten its input")
    return call.add("LpNormalization", [call.source], axis=-1, p=2)
