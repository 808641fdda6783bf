"""Reads minifloats and blocks: float8 and float4 Q/DQ, `MatMulNBits` and QONNX's `FloatQuant`."""

import math
from dataclasses import replace

import ml_dtypes
import numpy as np

from hwgen.frontends.onnx.call import Call, importer
from hwgen.frontends.onnx.grids import as_operator, coded_constant, finite, mapped, rounded
from hwgen.graph import Quantization
from hwgen.graph.formats import NumberFormat
from hwgen.ops import traits

_MOST_FACTOR_BITS = 32
_FLOAT32_DIGITS = 24


def minifloat_of(dtype: np.dtype | str) -> tuple[NumberFormat, float] | None:
    """The format of such a type of ONNX's, and its smallest step."""
    name = dtype if isinstance(dtype, str) else dtype.name
    if not name.startswith(("float8_", "float6_", "float4_")) or "e8m0" in name:
        return None
    facts = ml_dtypes.finfo(getattr(ml_dtypes, name))
    step = float(facts.smallest_subnormal)
    return NumberFormat(facts.nexp, facts.nmant, int(float(facts.max) / step)), step


def to_minifloat(
    call: Call, source: str, scale: np.ndarray, number_format: NumberFormat, step: float
) -> str:
    """The activation `source / scale`, rounded to the format whose smallest step is `step`."""
    reciprocal, is_plain = 1 / scale.astype(np.float64), scale.size == 1 and scale.item() > 0
    unit = np.array(scale.item() * step if is_plain else step, np.float32)
    limits = number_format.least, number_format.largest
    grid = Quantization(unit, np.array(0), *limits, format=number_format)
    if is_plain:
        return mapped(call, rounded(call, source, grid, "rounded"), ("mul", reciprocal))
    return rounded(call, mapped(call, source, ("mul", reciprocal)), grid)


def holds_minifloats(call: Call, name: str) -> bool:
    """Whether `to_minifloat` made the activation, or what it was moved from."""
    while (grid := call.editor.tensors[name].quantization) is None:
        node = call.editor.producer(name)
        if node is None or not (traits(node).copies or node.operator == "mul"):
            return False
        name = node.inputs[0]
    return grid.format is not None


def from_minifloat(call: Call, name: str, scale: np.ndarray) -> str:
    """`name * scale`. With the scale that it was divided by, that is the rounded tensor itself."""
    node, tensors = call.editor.producer(name), call.editor.tensors
    divides = node and node.operator == "mul" and tensors[node.inputs[0]].quantization
    if node and divides and (tensors[node.inputs[1]].real_data == 1 / scale.astype(float)).all():
        return node.inputs[0]
    return mapped(call, name, ("mul", scale))


def blocked_constant(
    call: Call,
    steps: np.ndarray,
    scale: np.ndarray,
    axis: int,
    block: int,
    element: NumberFormat | None,
) -> str:
    """`steps * scale`, where blocks along `axis` share a scale. Without `element`, of integers.

    Each block's scale becomes a whole multiple of its output channel's, so nothing is rounded.
    """
    steps, scale = np.broadcast_arrays(finite(steps, "values"), finite(scale, "scale"))
    axis %= steps.ndim
    channel = 0 if axis else steps.ndim - 1
    others = tuple(each for each in range(steps.ndim) if each != channel)
    codes, steps = steps, steps * np.sign(scale)
    sizes = np.where(steps == 0, 0, np.abs(scale)).astype(np.float64)
    fraction, exponent = np.frexp(sizes)
    digits = np.ldexp(fraction, _FLOAT32_DIGITS).astype(np.int64)
    lowest_bit = np.ldexp((digits & -digits).astype(np.float64), exponent - _FLOAT32_DIGITS)
    unit = np.where(sizes > 0, lowest_bit, np.inf).min(others, keepdims=True)
    unit = np.where(np.isfinite(unit), unit, 1)
    if steps.ndim < 2 or (steps % 1).any() or (sizes / unit).max() >= 2**_MOST_FACTOR_BITS:
        return coded_constant(call, steps, np.abs(scale), 0)
    factors = (sizes / unit).astype(np.int64)
    common = np.maximum(np.gcd.reduce(factors, others, keepdims=True), 1)
    factors, unit = factors // common, (unit * common).astype(np.float32)
    are_shifts = not ((factors & (factors - 1)).any() or (scale < 0).any())
    if element is None:
        bits = int(max(codes.max(), -1 - codes.min(), 1)).bit_length()
        if bits >= 16:  # wider than any format
            return coded_constant(call, steps * factors, unit, 0)
        element = NumberFormat.of(0, bits)
    blocks = replace(element, block=min(block, steps.shape[axis]), factors=not are_shifts)
    return coded_constant(call, steps * factors, unit, 0, blocks)


def _unpacked(packed: np.ndarray, bits: int) -> np.ndarray:
    """The numbers in the bytes of the last axis, from the lowest bits up."""
    stream = np.unpackbits(packed, axis=-1, bitorder="little")
    whole = stream[..., : stream.shape[-1] // bits * bits].reshape(*packed.shape[:-1], -1, bits)
    return np.packbits(whole, axis=-1, bitorder="little")[..., 0]


@importer("com.microsoft.MatMulNBits")
def _matmul_n_bits(call: Call) -> str:
    depth, outputs, block = (call.attribute(name) for name in ("K", "N", "block_size"))
    bits, packed = call.attribute("bits", 4), call.constant(1)
    if call.has(4) or call.attribute("weight_prepacked", 0):
        raise ValueError("its weights are reordered; export it without g_idx and prepacking")
    blocks = math.ceil(depth / block) if min(depth, outputs, block) > 0 else 0
    fits = blocks and packed.size * 8 == outputs * blocks * block * bits
    if not (fits and 2 <= bits <= 8 and packed.dtype == np.uint8):
        raise ValueError(
            f"its weights, {packed.dtype} of shape {packed.shape}, are not {outputs} × {depth} "
            f"numbers of {bits} bits in blocks of {block}"
        )
    codes = _unpacked(packed.reshape(outputs, blocks, -1), bits).reshape(outputs, -1)[:, :depth]
    zeros = np.full((outputs, blocks), 1 << bits - 1)
    if call.has(3):
        zeros = call.constant(3).reshape(outputs, -1)
        zeros = _unpacked(zeros, bits)[:, :blocks] if zeros.dtype == np.uint8 else zeros
    scales = call.constant(2).astype(np.float32)
    if not scales.size == zeros.size == outputs * blocks:
        raise ValueError(f"it needs {outputs} × {blocks} scales and zero points")
    owner = np.arange(depth) // block
    steps = codes - zeros.astype(np.float64)[:, owner]
    weights = blocked_constant(
        call, steps.T, scales.reshape(outputs, -1)[:, owner].T, 0, block, None
    )
    result = as_operator(call, "MatMul", call.activation(0), weights)
    return call.add_affine("add", result, call.real(5), "bias") if call.has(5) else result
