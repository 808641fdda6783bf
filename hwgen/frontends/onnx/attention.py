"""Importers of the fused forms of attention.

Each is written out with the heads first, as its definition is. `fuse_attention` then treats it
like any other.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hwgen.frontends.onnx.call import Call, importer
from hwgen.frontends.onnx.parts import for_one_sample, joined, reshaped
from hwgen.frontends.onnx.products import add_mask

_HEADS_FIRST = (0, 2, 1, 3)
_GROWING = (
    "it keeps a cache of keys and values that grows from call to call, as a decoder does, and "
    "hardware has fixed shapes; export the model without the cache (use_cache=False)"
)


def _refuse_cache(call: Call, *inputs: int) -> None:
    """In ONNX Runtime's operators, outputs 1 and 2 are the cache for the next call."""
    if any(map(call.has, inputs)) or call.output in (1, 2):
        raise ValueError(_GROWING)
    if call.output:
        raise ValueError("its scores are a further output; export the model without them")


def _computed(call: Call, index: int) -> str:
    if call.is_constant(index):
        raise ValueError("its queries, keys or values are constants; compute all three")
    return call.activation(index)


def _split(call: Call, source: str, heads: int) -> str:
    """As (batch, heads, tokens, depth), which it may be already."""
    shape = call.shape(source)
    if len(shape) == 4:
        return source
    if len(shape) != 3 or heads < 1 or shape[2] % heads:
        raise ValueError(f"its input of shape {shape} does not split into {heads} heads")
    split = call.add("reshape", [source], "split", shape=(*shape[:2], heads, shape[2] // heads))
    return call.add("transpose", [split], "heads", perm=_HEADS_FIRST)


def _merged(call: Call, source: str) -> str:
    batch, heads, tokens, depth = call.shape(source)
    moved = call.add("transpose", [source], "tokens", perm=_HEADS_FIRST)
    return call.add("reshape", [moved], "merged", shape=(batch, tokens, heads * depth))


def _channels(call: Call, source: str, start: int, stop: int) -> str:
    stops = (*call.shape(source)[:2], stop)
    return call.add("slice", [source], "part", starts=(0, 0, start), stops=stops, steps=(1, 1, 1))


def _shared_heads(call: Call, source: str, heads: int) -> str:
    """Each head of the keys or values, once for each head of the queries that uses it."""
    _, own, _, depth = call.shape(source)
    if heads % own:
        raise ValueError(f"its {heads} heads of queries do not share {own} heads of keys evenly")
    if own == heads:
        return source
    tokens = _merged(call, source)
    parts = [_channels(call, tokens, head * depth, (head + 1) * depth) for head in range(own)]
    repeated = call.add("concat", np.repeat(parts, heads // own).tolist(), "shared", axis=2)
    return _split(call, repeated, heads)


def _scores(call: Call, queries: str, keys: str) -> str:
    _, heads, _, depth = call.shape(queries)
    columns = call.add("transpose", [_shared_heads(call, keys, heads)], "keys", perm=(0, 1, 3, 2))
    products = call.add("matmul", [queries, columns], "scores")
    scale = call.attribute("scale", 0.0) or 1 / math.sqrt(depth)
    return call.add_affine("mul", products, np.array(scale), "scale")


def _softmax(call: Call, scores: str, seen: str | None = None) -> str:
    if seen:
        return call.add("masked_softmax", [scores, seen], "softmax")
    return call.add("softmax", [scores], "softmax", axes=(3,), beta=1.0)


def _mixed(call: Call, weights: str, values: str) -> str:
    return call.add("matmul", [weights, _shared_heads(call, values, call.shape(weights)[1])], "mix")


def _hidden(call: Call, scores: str, seen: str | np.ndarray) -> str:
    if isinstance(seen, np.ndarray):
        return add_mask(call, scores, np.where(seen, 0, -np.inf))
    fill = call.editor.add_constant(f"{call.name}.fill", np.full((1,) * 4, -np.inf, np.float32))
    return call.add("select", [seen, scores, fill], "masked")


def _biased(call: Call, scores: str, index: int) -> str:
    if call.is_constant(index):
        return add_mask(call, scores, call.real(index))
    if len(call.tensor(index).shape) < 4:
        call.mixes_first_axis()
    return call.add("add", [scores, call.activation(index)], "bias")


def _within(call: Call, scores: str, before: int, after: int, past: int = 0) -> str:
    """Each query sees that many keys on either side of its place after `past`, or all for -1."""
    queries, keys = call.shape(scores)[2:]
    ahead = np.arange(keys) - past - np.arange(queries)[:, np.newaxis]
    seen = ((before < 0) | (ahead >= -before)) & ((after < 0) | (ahead <= after))
    return scores if seen.all() else _hidden(call, scores, seen)


def _compared(call: Call, operator: str, source: str, values: Any) -> str:
    constant = call.editor.add_constant(f"{call.name}.limit", np.array(values, "f", ndmin=4))
    return call.add(operator, [source, constant], "mask")


def _padded(call: Call, scores: str, index: int) -> str:
    """ONNX Runtime's masks: a length per sample, a flag per key, or one per query and key."""
    if not call.has(index):
        return scores
    if call.attribute("mask_filter_value", -10000.0) > -1000:
        raise ValueError("its mask_filter_value is too small to hide a token; use -10000")
    mask, (batch, _, _, keys) = call.tensor(index), call.shape(scores)
    if not 1 <= len(mask.shape) <= 3 or mask.shape[0] != batch:
        raise ValueError(f"its mask has shape {mask.shape}; give one of (batch, tokens)")
    shape = (batch, *(1,) * (4 - len(mask.shape)), *mask.shape[1:])
    limit = np.arange(keys) if len(mask.shape) == 1 else 0
    if mask.data is not None:
        return _hidden(call, scores, mask.data.reshape(shape) > limit)
    flags = call.add("reshape", [mask.name], "flags", shape=shape)
    return _hidden(call, scores, _compared(call, "greater", flags, limit))


def _filled(call: Call, scores: str, before: int, after: int) -> str:
    """Which keys each query sees, where input 6 counts the keys in use. The queries end there."""
    batch, _, queries, keys = call.shape(scores)
    counts = reshaped(call, for_one_sample(call, call.tensor(6)).name, (batch, 1, 1, 1))
    places = np.arange(keys)
    level = places + queries - np.arange(queries)[:, np.newaxis]  # the count that aligns the two
    least = places if after < 0 else np.maximum(places, level - after - 1)
    seen = _compared(call, "greater", counts, least)
    if before < 0:
        return seen
    return call.add(
        "logical_and", [seen, _compared(call, "less_equal", counts, level + before)], "window"
    )


def _with_past(call: Call, index: int) -> str:
    """The keys or the values, after those of earlier calls, whose number is fixed."""
    new = _split(call, _computed(call, index), call.attribute("kv_num_heads", 0))
    if not call.has(index + 3) or not all(call.tensor(index + 3).shape):
        return new
    return joined(call, [for_one_sample(call, call.tensor(index + 3)).name, new], 2, "all")


def _masked(call: Call, scores: str) -> tuple[str, str | None]:
    """The scores with a mask of numbers added, or else the mask of booleans."""
    if not call.has(3):
        return scores, None
    mask, keys = call.tensor(3), call.shape(scores)[-1]
    if not mask.shape or mask.shape[-1] > keys:
        raise ValueError(f"its mask of shape {mask.shape} does not fit {keys} keys")
    if lacking := keys - mask.shape[-1]:  # the keys that a mask lacks are hidden
        scores = _hidden(call, scores, np.arange(keys) < mask.shape[-1])
        zeros = (0,) * len(mask.shape)
        if mask.data is None:
            name = call.add(
                "pad", [mask.name], "mask", pads_before=zeros, pads_after=(*zeros[1:], lacking)
            )
        else:
            wide = np.pad(mask.real_data, [*[(0, 0)] * len(zeros[1:]), (0, lacking)])
            name = call.editor.add_constant(f"{call.name}.mask", wide)
        mask = call.editor.tensors[name]
        call = replace(call, inputs=[*call.inputs[:3], mask])
    if mask.dtype != "bool":
        return _biased(call, scores, 3), None
    samples = call.source_shape(3)[0] if len(mask.shape) == 4 else 1
    if samples != (call.source_shape(0)[0] if mask.data is None else 1):
        call.mixes_first_axis()
    return scores, mask.name


@importer("Attention", every_output=True)
def _attention(call: Call) -> str:
    """Outputs 1 and 2 are all keys and values, and output 3 the scores after one of four steps."""
    if call.output in (1, 2):
        return _with_past(call, call.output)
    shown = call.attribute("qk_matmul_output_mode", 0) if call.output else None
    queries = _split(call, _computed(call, 0), call.attribute("q_num_heads", 0))
    scores = _scores(call, queries, _with_past(call, 1))
    if shown != 0 and (cap := call.attribute("softcap", 0.0)) > 0:
        capped = call.add("tanh", [call.add_affine("mul", scores, np.array(1 / cap), "in")], "cap")
        scores = call.add_affine("mul", capped, np.array(cap), "capped")
    if shown in (0, 1):
        return scores
    scores, seen = _masked(call, scores)
    before = call.attribute("left_window_size", -1)
    after = 0 if call.attribute("is_causal", 0) else call.attribute("right_window_size", -1)
    if call.has(6):
        filled = _filled(call, scores, before, after)
        seen = call.add("logical_and", [filled, seen], "seen") if seen else filled
    else:
        scores = _within(
            call, scores, before, after, call.tensor(4).shape[-2] if call.has(4) else 0
        )
    if shown == 2:
        if seen or _is_hidden(call, scores):
            raise ValueError(
                "its masked scores are an output, and no code stands for their minus infinity; "
                "take them before the mask or after the softmax"
            )
        return scores
    weights = _softmax(call, scores, seen)
    if call.output:
        return weights
    mixed = _mixed(call, weights, _with_past(call, 2))
    return _merged(call, mixed) if len(call.tensor(0).shape) == 3 else mixed


def _is_hidden(call: Call, scores: str) -> bool:
    node = call.editor.producer(scores)
    while node and node.operator == "add":
        node = call.editor.producer(node.inputs[0])
    return node is not None and node.operator == "select"


def _runtime_attention(call: Call, sources: Sequence[str], mask: int) -> str:
    """What ONNX Runtime's two operators share. Input 5 of both is a bias for the scores."""
    queries, keys, values = (_split(call, part, call.attribute("num_heads")) for part in sources)
    scores = _scores(call, queries, keys)
    scores = _padded(call, _biased(call, scores, 5) if call.has(5) else scores, mask)
    if call.attribute("unidirectional", 0):
        if call.shape(queries)[2] != call.shape(keys)[2]:
            raise ValueError("it is causal, with unequal numbers of queries and keys; give a mask")
        scores = _within(call, scores, -1, 0)
    return _merged(call, _mixed(call, _softmax(call, scores), values))


@importer("com.microsoft.Attention", every_output=True)
def _projecting_attention(call: Call) -> str:
    _refuse_cache(call, 4, 6)
    if call.attribute("do_rotary", 0):
        raise ValueError("it has rotary embeddings built in; export the model without this fusion")
    shape = call.constant(1).shape
    sizes = call.attribute("qkv_hidden_sizes", ()) or (sum(shape[1:]) // 3,) * 3
    if len(shape) != 2 or len(sizes) != 3 or sum(sizes) != shape[1]:
        raise ValueError(f"its weights of shape {shape} do not hold queries, keys and values")
    parts, ends = [], np.cumsum([0, *sizes])
    for role, own in zip(("queries", "keys", "values"), map(slice, ends, ends[1:]), strict=True):
        inputs = [call.activation(0), call.add_weights(f"{role}.weights", call.real(1).T[own])]
        if call.has(2):
            inputs.append(call.add_weights(f"{role}.bias", call.real(2)[own]))
        parts.append(call.add("dense", inputs, role))
    return _runtime_attention(call, parts, mask=3)


@importer("com.microsoft.MultiHeadAttention", every_output=True)
def _multi_head_attention(call: Call) -> str:
    _refuse_cache(call, 6, 7, 8, 9)
    if not (call.has(1) and call.has(2)):
        raise ValueError("its inputs are packed for a GPU; export it for the CPU")
    parts = [_computed(call, index) for index in range(3)]
    if call.has(3):
        if any(len(call.shape(part)) != 3 for part in parts):
            raise ValueError("it has a bias, and inputs that are split into heads; add it earlier")
        ends = np.cumsum([call.shape(part)[2] for part in parts[:2]])
        biases = zip(parts, np.split(call.real(3), ends), strict=True)
        parts = [call.add_affine("add", part, bias, "bias") for part, bias in biases]
    return _runtime_attention(call, parts, mask=4)
