"""Importers of comparisons, boolean operators, SELECT, ARG_MAX, ARG_MIN and TOPK_V2."""

from hwgen.frontends.indexing import axis_of
from hwgen.frontends.tflite.call import (
    IMPORTERS,
    SEVERAL_RESULTS,
    Call,
    check_single_scale,
)
from hwgen.graph import Tensor
from hwgen.ops.logic import MIRRORED


def _two_sides(call: Call) -> tuple[str, Tensor, Tensor]:
    """The operator and its inputs, the computed one first."""
    operator, first, second = call.operator.kind.lower(), call.input(0), call.input(1)
    if first.data is not None and second.data is None:
        return MIRRORED.get(operator, operator), second, first
    return operator, first, second


@IMPORTERS.register(*map(str.upper, MIRRORED))
def _compare(call: Call) -> str:
    operator, *sides = _two_sides(call)
    quantized = [side for side in sides if side.quantization is not None]
    if len(quantized) == 1:
        raise ValueError("only one of its inputs is quantized; convert the model again")
    for side in quantized:
        check_single_scale(side)
    return _typed(call, call.add(operator, [side.name for side in sides], coarse=bool(quantized)))


@IMPORTERS.register("LOGICAL_AND", "LOGICAL_OR")
def _connect(call: Call) -> str:
    operator, first, second = _two_sides(call)
    return _typed(call, call.add(operator, [first.name, second.name]))


@IMPORTERS.register("LOGICAL_NOT")
def _negate(call: Call) -> str:
    return _typed(call, call.add("logical_not", [call.input().name]))


def _typed(call: Call, name: str) -> str:
    """A result that was computed from constants is in float so far."""
    data = call.editor.tensors[name].data
    return name if data is None else call.add_constant(data.astype(call.result.dtype))


@IMPORTERS.register("SELECT", "SELECT_V2")
def _select(call: Call) -> str:
    condition, rank = call.input(0), len(call.result.shape)
    name = condition.name
    if call.operator.kind == "SELECT" and len(condition.shape) == 1 < rank:  # it picks whole rows
        shape = condition.shape + (1,) * (rank - 1)
        name = call.add("reshape", [name], shape=shape)
    choices = [_on_result_grid(call, index) for index in (1, 2)]
    return _typed(call, call.rounded(call.add("select", [name, *choices])))


def _on_result_grid(call: Call, index: int) -> str:
    source = call.input(index)
    if source.quantization is None and call.result.quantization is None:
        return source.name
    return call.as_result_codes(call.operand(index))


def _ranked(call: Call) -> Tensor:
    source = call.input()
    if source.quantization is not None:
        check_single_scale(source)
    return source


@IMPORTERS.register("ARG_MAX", "ARG_MIN")
def _extreme(call: Call) -> str:
    source, axes = _ranked(call), call.integers(1, "axis")
    if len(axes) != 1:
        raise ValueError(f"it names {len(axes)} axes, and the kernel takes one")
    axis, operator = (
        axis_of(axes[0], len(source.shape)),
        call.operator.kind.lower().replace("_", ""),
    )
    found = call.add(operator, [source.name], axis=axis, dtype=call.result.dtype)
    shape = source.shape[:axis] + source.shape[axis + 1 :]
    if len(call.result.shape) == len(source.shape):
        return _typed(call, found)
    return _typed(call, call.add("reshape", [found], shape=shape))


SEVERAL_RESULTS.add("TOPK_V2")


@IMPORTERS.register("TOPK_V2")
def _top_k(call: Call) -> str:
    source = _ranked(call)
    asked = {"axis": len(source.shape) - 1, "k": call.integer(1, "count"), "largest": True}
    if call.output == 0:
        return call.copied(call.add("top_k", [call.operand().name], **asked), source)
    return _typed(call, call.add("top_k_indices", [source.name], **asked, dtype=call.result.dtype))
