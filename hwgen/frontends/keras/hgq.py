"""The layers of HGQ2, which trains a width for each weight and each activation."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from hwgen.frontends.keras.call import LAYERS, Call, Translate, Value, array
from hwgen.frontends.keras.layers import convolved, filters_first, finished, finished_map

# What to add, in steps, and how to round then.
_ROUNDINGS = {
    "TRN": (0.0, "floor"),
    "TRN_ZERO": (0.0, "to_zero"),
    "RND": (0.5, "floor"),
    "RND_CONV": (0.0, "half_even"),
    "RND_INF": (0.0, "half_away"),
    "RND_MIN_INF": (-0.5, "ceil"),
    "RND_ZERO": (0.0, "half_to_zero"),
}
_OVERFLOWS = ("WRAP", "SAT", "SAT_SYM")
_FINEST_BITS = 64


def _quantized(call: Call, quantizer: Any, source: Value, role: str) -> Value:
    if quantizer.q_type == "dummy":
        return source
    if quantizer.q_type == "float":
        raise ValueError("it has a floating-point quantizer; train it with kbi or kif")
    inner, shape = quantizer.quantizer, (1, *source.shape[1:])
    if inner.overflow_mode not in _OVERFLOWS:
        raise ValueError(f"it overflows by {inner.overflow_mode}; use {', '.join(_OVERFLOWS)}")
    signed, integer, fraction = (array(x, np.float64) for x in inner.kif)
    if signed.ndim != len(shape) or signed.shape[0] > 1:
        raise ValueError("its quantizer's widths differ from sample to sample; use one batch axis")
    size = 2 ** np.maximum(integer + fraction, 0)
    low = -signed * (size - (inner.overflow_mode == "SAT_SYM"))
    is_used = signed + integer + fraction > 0
    step = 2**-fraction * (quantizer.scaler or 1.0)
    nudge, rounding = _ROUNDINGS[inner.round_mode.removeprefix("S_")]
    nudged = call.add("Add", [source, nudge * step], f"{role}_half") if nudge else source
    limits = [call.constant(x * is_used, role, np.float64) for x in (low, size - 1)]
    settings = {"rounding": rounding, "wraps": int(inner.overflow_mode == "WRAP")}
    name = call.add("hwgen.FixedPoint", [nudged, step, *limits], role, **settings)
    if quantizer.affine is not None:
        gain, shift = quantizer.affine
        name = call.add("Add", [call.add("Mul", [name, gain], "gain"), shift], "shift")
    return replace(source, name=name)


def _coded(call: Call, values: np.ndarray) -> str:
    """Weights that HGQ2 has rounded already, on the coarsest binary grid that holds them all."""
    real = values.astype(np.float64)
    steps = (2.0**-bits for bits in range(_FINEST_BITS))
    step = next((step for step in steps if not (real % step).any()), 1.0)
    if (real % step).any() or abs(real).max() >= step * 2**24:
        raise ValueError("its weights are no fixed-point numbers of 24 bits; train with kbi or kif")
    limits = [call.constant(end / step, dtype=np.float64) for end in (real.min(), real.max())]
    inputs = [call.constant(values, "kernel"), step, *limits]
    return call.add("hwgen.FixedPoint", inputs, "weights", rounding="floor", wraps=0)


def _between_quantizers(translate: Translate, call: Call) -> str:
    layer, source = call.layer, call.arguments[0]
    if layer.enable_iq and isinstance(source, Value):
        call = replace(call, arguments=[_quantized(call, layer.iq, source, "iq")])
    elif layer.enable_iq:
        pairs = zip(layer.iq, source, strict=True)
        call = replace(call, arguments=[[_quantized(call, *pair, "iq") for pair in pairs]])
    result = translate(call)
    assert isinstance(result, str)
    if not layer.enable_oq:
        return result
    return _quantized(call, layer.oq, Value(result, tuple(layer.output.shape)), "oq").name


def _dense(call: Call) -> str:
    sums = call.add("MatMul", [call.source, _coded(call, array(call.layer.qkernel))])
    return finished(call, sums, call.layer.qbias)


def _einsum_dense(call: Call) -> str:
    inputs = [call.source, _coded(call, array(call.layer.qkernel))]
    return finished(
        call, call.add("Einsum", inputs, equation=call.layer.equation), call.layer.qbias
    )


def _conv(call: Call) -> str:
    if call.layer.padding == "causal":
        raise ValueError("it quantizes its own padding; put a ZeroPadding1D before it")
    weights = _coded(call, filters_first(call.layer.qkernel))
    return finished_map(call, convolved(call, weights, call.layer.groups), call.layer.qbias)


def _batch_norm(call: Call) -> str:
    gain, shift = (call.along(x, call.layer.axis) for x in call.layer.qscaler_and_qoffset)
    return call.add("Add", [call.add("Mul", [call.source, gain]), shift], "shift")


@LAYERS.register("Quantizer")
def _quantizer(call: Call) -> str:
    result = _quantized(call, call.layer, call.source, "")
    return call.add("Identity", [result]) if result is call.source else result.name


_AS_IN_KERAS = [
    *("Add", "Subtract", "Multiply", "Maximum", "Minimum"),
    *(
        f"{scope}{kind}Pooling{rank}D"
        for scope in ("", "Global")
        for kind in ("Max", "Average")
        for rank in (1, 2)
    ),
]
for _name, _translate in {
    "Dense": _dense,
    "BatchNormDense": _dense,
    "EinsumDense": _einsum_dense,
    "EinsumDenseBatchnorm": _einsum_dense,
    "Conv1D": _conv,
    "Conv2D": _conv,
    "BatchNormalization": _batch_norm,
    **{name: LAYERS[name] for name in _AS_IN_KERAS},
}.items():
    LAYERS.add(f"Q{_name}", partial(_between_quantizers, _translate))
