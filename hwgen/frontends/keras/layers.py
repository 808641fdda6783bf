"""Layers with weights, and pools."""

from functools import partial
from typing import Any

import numpy as np
import onnx

from hwgen.frontends.keras.arithmetic import activated
from hwgen.frontends.keras.call import LAYERS, Call, Value, array


def _ranks(*names: str) -> list[str]:
    return [name.format(rank) for name in names for rank in (1, 2, 3)]


def finished(call: Call, sums: str, bias: Any) -> str:
    return activated(call, sums if bias is None else call.add("Add", [sums, bias], "bias"))


@LAYERS.register("Dense")
def _dense(call: Call) -> str:
    kernel = call.constant(call.layer.kernel, "kernel")
    return finished(call, call.add("MatMul", [call.source, kernel]), call.layer.bias)


@LAYERS.register("EinsumDense")
def _einsum_dense(call: Call) -> str:
    sums = call.add("Einsum", [call.source, call.layer.kernel], equation=call.layer.equation)
    return finished(call, sums, call.layer.bias)


@LAYERS.register("Embedding")
def _embedding(call: Call) -> str:
    if call.layer.mask_zero:
        raise ValueError("it masks the token 0; train it with mask_zero=False")
    indices = call.source.name
    if not call.source.is_whole and any(indices in node.output for node in call.draft.nodes):
        indices = call.add("Cast", [indices], "whole", to=onnx.TensorProto.INT32)  # as Keras does
    return call.add("Gather", [call.constant(call.layer.embeddings, "table"), indices])


@LAYERS.register("MultiHeadAttention")
def _attention(call: Call) -> str:
    layer = call.layer
    given = {**dict(zip(("query", "value", "key"), call.arguments, strict=False)), **call.keywords}
    query, value = given["query"], given["value"]
    if len(call.arguments) > 3:
        raise ValueError("it has more than three unnamed arguments; give the others by name")
    settings = layer.get_config()
    if given.get("return_attention_scores") or settings.get("use_gate"):
        raise ValueError("it has a gate or returns its scores; call it without")
    if (
        query.rank != 3
        or settings.get("sliding_window")
        or len(layer.output_dense.kernel.shape) > 3
    ):
        raise ValueError("it does not attend over one whole sequence; reshape its inputs")

    def projected(dense: Any, source: Value | str, rows: int, role: str) -> str:
        sums = call.add("MatMul", [source, array(dense.kernel).reshape(rows, -1)], role)
        bias = None if dense.bias is None else array(dense.bias).ravel()
        return sums if bias is None else call.add("Add", [sums, bias], f"{role}_bias")

    parts = [
        projected(getattr(layer, f"{role}_dense"), source, source.shape[-1], role)
        for role, source in (("query", query), ("key", given.get("key") or value), ("value", value))
    ]
    heads, causal = layer.num_heads, int(bool(given.get("use_causal_mask")))
    mixed = call.add("Attention", parts, q_num_heads=heads, kv_num_heads=heads, is_causal=causal)
    return projected(layer.output_dense, mixed, heads * layer.value_dim, "output")


def filters_first(kernel: Any) -> np.ndarray:
    """Keras's (*window, inputs, outputs) as ONNX's (outputs, inputs, *window)."""
    return np.moveaxis(array(kernel), (-1, -2), (0, 1))


def _window(layer: Any, size: tuple[int, ...]) -> dict[str, Any]:
    settings = {"strides": tuple(layer.strides), "kernel_shape": tuple(size)}
    if layer.padding == "causal":
        return settings | {"pads": (layer.dilation_rate[0] * (size[0] - 1), 0)}
    return settings | {"auto_pad": "SAME_UPPER" if layer.padding == "same" else "VALID"}


def convolved(call: Call, weights: str, groups: int, role: str = "") -> str:
    """The sums, in ONNX's order."""
    layer, source = call.layer, call.to_onnx_order(call.source)
    window = _window(layer, layer.kernel_size) | {"dilations": tuple(layer.dilation_rate)}
    return call.add("Conv", [source, weights], role, group=groups, **window)


def finished_map(call: Call, sums: str, bias: Any) -> str:
    bias = None if bias is None else call.along(bias, 1 if call.channels_first else -1)
    return finished(call, call.to_keras_order(sums), bias)


@LAYERS.register(*_ranks("Conv{}D"))
def _conv(call: Call) -> str:
    weights = call.constant(filters_first(call.layer.kernel), "kernel")
    return finished_map(call, convolved(call, weights, call.layer.groups), call.layer.bias)


def _per_channel(call: Call, kernel: Any, role: str = "") -> str:
    *window, channels, _ = kernel.shape
    weights = filters_first(array(kernel).reshape(*window, 1, -1))
    return convolved(call, call.constant(weights, "kernel"), channels, role)


@LAYERS.register("DepthwiseConv1D", "DepthwiseConv2D")
def _depthwise(call: Call) -> str:
    return finished_map(call, _per_channel(call, call.layer.kernel), call.layer.bias)


@LAYERS.register("SeparableConv1D", "SeparableConv2D")
def _separable(call: Call) -> str:
    spread = _per_channel(call, call.layer.depthwise_kernel, "depthwise")
    sums = call.add("Conv", [spread, filters_first(call.layer.pointwise_kernel)])
    return finished_map(call, sums, call.layer.bias)


@LAYERS.register("Conv1DTranspose", "Conv2DTranspose")
def _conv_transpose(call: Call) -> str:
    layer = call.layer
    if layer.output_padding is not None:
        raise ValueError("it has an output_padding; use a padding or cropping layer after it")
    reach = (np.array(layer.kernel_size) - 1) * layer.dilation_rate + 1
    overlap = reach - layer.strides
    cut = overlap.clip(min=0) * (layer.padding == "same")
    sums = call.add(
        "ConvTranspose",
        [call.to_onnx_order(call.source), filters_first(layer.kernel)],
        strides=tuple(layer.strides),
        dilations=tuple(layer.dilation_rate),
        pads=[*(cut // 2).tolist(), *(cut - cut // 2).tolist()],
        output_padding=(-overlap).clip(min=0).tolist(),
    )
    return finished_map(call, sums, layer.bias)


def _pool(operator: str, call: Call) -> str:
    window = _window(call.layer, call.layer.pool_size)
    return call.to_keras_order(call.add(operator, [call.to_onnx_order(call.source)], **window))


def _global_pool(operator: str, call: Call) -> str:
    pooled = call.add(operator, [call.to_onnx_order(call.source)])
    return call.to_keras_order(pooled) if call.layer.keepdims else call.reshape(pooled, [-1], "out")


for _kind in ("Max", "Average"):
    LAYERS.register(*_ranks(_kind + "Pooling{}D")[:2])(partial(_pool, f"{_kind}Pool"))
    LAYERS.register(*_ranks(f"Global{_kind}Pooling{{}}D"))(
        partial(_global_pool, f"Global{_kind}Pool")
    )
