"""Importers of the fused layers of transformers: the norms, embeddings and GELUs."""

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from hwgen.frontends.onnx import parts
from hwgen.frontends.onnx.call import Call, importer

_RUNTIME_EPSILON = 1e-12


def _combined(call: Call, operator: str, source: str, index: int, role: str) -> str:
    """`source` times or plus an optional input."""
    if not call.has(index):
        return source
    if call.is_constant(index):
        return call.add_affine(operator, source, call.real(index), role)
    return call.add(operator, [source, call.activation(index)], role)


def _row_axes(call: Call, source: str) -> tuple[int, ...]:
    rank = len(call.shape(source))
    first = normalize_axis_index(call.attribute("axis", -1), rank)
    if first == 0:
        call.mixes_first_axis()
    return tuple(range(first, rank))


def _normalized(call: Call, source: str, epsilon: float, *, centred: bool, gain: int) -> str:
    """Input `gain` scales the norm of `source`."""
    axes, epsilon = _row_axes(call, source), call.attribute("epsilon", epsilon)
    if centred:
        result = call.add("instance_norm", [source], axes=axes, epsilon=epsilon)
    else:
        count = math.prod(call.shape(source)[axes[0] :])
        result = call.add("l2_norm", [source], axes=axes, epsilon=epsilon * count, least=0.0)
        result = call.add_affine("mul", result, np.array(math.sqrt(count)), "count")
    return _combined(call, "mul", result, gain, "gain")


def _statistic(call: Call) -> str:
    """Output 1 of a layer norm is the mean, and output 2 one over the deviation."""
    source = call.activation(0)
    axes = _row_axes(call, source)
    mean = call.add("mean", [source], "mean", axes=axes)
    if call.output == 1:
        return mean
    squares = call.add("squared_difference", [source, mean], "squares")
    variance = call.add("mean", [squares], "variance", axes=axes)
    padded = call.add_affine("add", variance, np.array(call.attribute("epsilon", 1e-5)), "epsilon")
    return call.add("rsqrt", [padded], "inverse")


@importer("LayerNormalization", every_output=True)
def _layer_norm(call: Call) -> str:
    if call.output:
        return _statistic(call)
    result = _normalized(call, call.activation(0), 1e-5, centred=True, gain=1)
    return _combined(call, "add", result, 2, "bias")


@importer("RMSNormalization", "SimplifiedLayerNormalization")
def _rms_norm(call: Call) -> str:
    return _normalized(call, call.activation(0), 1e-5, centred=False, gain=1)


@importer(
    "com.microsoft.SkipLayerNormalization",
    "com.microsoft.SkipSimplifiedLayerNormalization",
    every_output=True,
)
def _skip_norm(call: Call) -> str:
    """Output 3 is the sum before the norm, which the next such layer may add to."""
    centred = "Simplified" not in call.node.op_type
    if call.output in (1, 2):
        raise ValueError("its statistics are a further output; export the model for inference")
    biased = _combined(call, "add", call.activation(0), 3 + centred, "input_bias")
    total = _combined(call, "add", biased, 1, "sum")
    if call.output:
        return total
    result = _normalized(call, total, _RUNTIME_EPSILON, centred=centred, gain=2)
    return _combined(call, "add", result, 3, "bias") if centred else result


@importer("com.microsoft.EmbedLayerNormalization", every_output=True)
def _embed_and_norm(call: Call) -> str:
    """Output 1 counts the tokens of the mask, and output 2 is the sum before the norm."""
    if call.output == 1:
        raise ValueError(
            "it turns the mask into a count of tokens; optimize the model with "
            "use_raw_attention_mask, or give the one from before ONNX Runtime's optimizer"
        )

    def rows(indices: int, table: int, role: str) -> str:
        return call.add("embedding", [call.tensor(indices).name, call.activation(table)], role)

    total = rows(0, 2, "words")
    if call.has(1):
        total = call.add("add", [total, rows(1, 4, "types")], "typed")
    if call.has(8) and not call.is_constant(8):
        total = call.add("add", [total, rows(8, 3, "positions")], "placed")
    else:
        places = call.constant(8) if call.has(8) else np.arange(call.tensor(0).shape[1])
        if places.max() >= len(call.constant(3)):
            raise ValueError(f"it has only {len(call.constant(3))} positions; use fewer tokens")
        total = call.add_affine("add", total, call.real(3)[places], "placed")
    if call.output:
        return total
    result = _normalized(call, total, _RUNTIME_EPSILON, centred=True, gain=5)
    return _combined(call, "add", result, 6, "bias")


@importer("com.microsoft.BiasGelu", "com.microsoft.FastGelu")
def _biased_gelu(call: Call) -> str:
    biased = _combined(call, "add", call.activation(0), 1, "bias")
    return call.add("gelu", [biased], approximate=call.node.op_type == "FastGelu")


@importer("RotaryEmbedding")
def _rotary(call: Call) -> str:
    """Each value times a cosine, plus its partner times a sine. Values that stay have 1 and 0."""
    source, shape = call.activation(0), call.tensor(0).shape
    if len(shape) not in (3, 4):
        raise ValueError(f"its input of shape {shape} does not have three or four axes")
    if len(shape) == 3:
        source = parts.reshaped(call, source, (*shape[:2], call.attribute("num_heads"), -1))
    depth = call.shape(source)[-1]
    half = (call.attribute("rotary_embedding_dim", 0) or depth) // 2
    cosine, sine = call.real(1), call.real(2)
    if cosine.shape != sine.shape or cosine.ndim < 2:
        raise ValueError(f"its cosines {cosine.shape} and sines {sine.shape} are no two tables")
    if call.has(3):
        places = call.constant(3)
        if not 0 <= places.min() <= places.max() < min(len(cosine), len(sine)):
            raise ValueError(f"it has only {len(cosine)} positions; use fewer tokens")
        cosine, sine = cosine[places], sine[places]
    if cosine.shape[2:] != (half,) or not 0 < 2 * half <= depth:
        raise ValueError(f"its angles of shape {cosine.shape} do not fit its input of {shape}")
    is_interleaved, turned = call.attribute("interleaved", 0), np.arange(2 * half)
    first, second = turned.reshape(-1, 2).T if is_interleaved else turned.reshape(2, -1)
    own, other = np.ones((*cosine.shape[:2], depth)), np.zeros((*cosine.shape[:2], depth))
    own[..., first], own[..., second] = cosine, cosine
    other[..., first], other[..., second] = -sine, sine
    order = np.arange(depth)
    order[first], order[second] = second, first
    partners = parts.taken(call, source, 3, order)
    terms = []
    for values, factors in ((source, own), (partners, other)):
        factors = factors[:1] if (factors == factors[:1]).all() else factors
        per_head = np.expand_dims(factors, 2 if len(shape) == 3 else 1)
        terms.append(call.add_affine("mul", values, per_head, "turned"))
    return parts.reshaped(call, call.add("add", terms), shape)
