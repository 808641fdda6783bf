"""Lowers operators that move values. A step that needs another shape adds its own `Reshape`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hwgen.graph import Node, Shape
from hwgen.integer.lowering.context import (
    LOWERINGS,
    Lowering,
    Operand,
    as_map,
    refit,
    refusal,
    step_fields,
)
from hwgen.integer.primitives import Walk
from hwgen.integer.program import Value
from hwgen.ops import OPERATORS
from hwgen.ops.blocks import (
    batch_to_space_transpose,
    depth_to_space_transpose,
    space_to_depth_transpose,
)
from hwgen.ops.slicing import even_runs, slice_spans

# In steps: how near to a code a real fill must be to count as that code.
_ON_GRID = 1e-4


@LOWERINGS.register("reshape", "requantize")
def _reshape(lowering: Lowering, node: Node) -> Operand:
    return lowering.operands[node.inputs[0]]


@LOWERINGS.register("transpose")
def _transpose(lowering: Lowering, node: Node) -> Operand:
    return _transposed(lowering, node, lowering.source_shape(node), node.attributes["perm"])


@LOWERINGS.register("depth_to_space")
def _depth_to_space(lowering: Lowering, node: Node) -> Operand:
    view, perm = depth_to_space_transpose(lowering.source_shape(node), node.attributes)
    return _transposed(lowering, node, view, perm)


@LOWERINGS.register("space_to_depth")
def _space_to_depth(lowering: Lowering, node: Node) -> Operand:
    view, perm = space_to_depth_transpose(lowering.source_shape(node), node.attributes)
    return _transposed(lowering, node, view, perm)


@LOWERINGS.register("space_to_batch")
def _space_to_batch(lowering: Lowering, node: Node) -> Operand:
    source = lowering.codes(node)
    view, shape = lowering.source_shape(node), _result_shape(lowering, node)
    blocks = dict(enumerate(node.attributes["blocks"], start=1))
    walks = [Walk(block, axis) for axis, block in blocks.items()] + [Walk(view[0], 0)]
    walks += [Walk(shape[axis], axis, blocks.get(axis, 1)) for axis in range(1, len(view))]
    before = dict(enumerate(node.attributes["pads_before"], start=1))
    value = lowering.builder.rearrange(
        source.value,
        walks,
        view=view,
        start=[-before.get(axis, 0) for axis in range(len(view))],
        shape=as_map(shape),
        fill=_fill(lowering, node, source),
        loaded=lowering.if_loadable(source.value.range),
        **step_fields(node, node.outputs[0]),
    )
    return replace(source, value=value)


@LOWERINGS.register("batch_to_space")
def _batch_to_space(lowering: Lowering, node: Node) -> Operand:
    """A crop can end within a block, where no walk stops, so it is a step of its own."""
    (source,), shape = _sources(lowering, node), _result_shape(lowering, node)
    view, perm, whole = batch_to_space_transpose(lowering.source_shape(node), node.attributes)
    fields = step_fields(node, node.outputs[0] if whole == shape else f"{node.name}.whole")
    walks = [Walk(view[axis], axis) for axis in perm]
    value = lowering.builder.rearrange(
        source.value, walks, view=view, shape=as_map(whole), **fields
    )
    before = dict(enumerate(node.attributes["crops_before"], start=1))
    spans = [range(before.get(axis, 0), before.get(axis, 0) + n) for axis, n in enumerate(shape)]
    return _moved(lowering, node, [source], _part(lowering, node, value, whole, spans))


@LOWERINGS.register("slice")
def _slice(lowering: Lowering, node: Node) -> Operand:
    (source,), view = _sources(lowering, node), lowering.source_shape(node)
    value = _part(lowering, node, source.value, view, slice_spans(node.attributes))
    return _moved(lowering, node, [source], value)


@LOWERINGS.register("copy_pad")
def _copy_pad(lowering: Lowering, node: Node) -> Operand:
    """Slices of the map are joined to it, outer axes first, while the rows are still short."""
    (source,), view, builder = (
        _sources(lowering, node),
        lowering.source_shape(node),
        lowering.builder,
    )
    value, fields = source.value, step_fields(node, f"{node.name}.part")
    sides = zip(node.attributes["pads_before"], node.attributes["pads_after"], strict=True)
    for axis, pads in enumerate(sides):
        if not any(pads):
            continue
        origins = np.pad(np.arange(view[axis]), pads, node.attributes["mode"])
        parts = []
        for section in np.split(origins, [pads[0], pads[0] + view[axis]]):
            repeats = len(set(section)) == 1
            for run in [section.tolist()] if repeats else even_runs(section.tolist()):
                spans = [run if n == axis else range(size) for n, size in enumerate(view)]
                part = _part(lowering, node, value, view, spans, fields["output"])
                shape, joined_axis = _around(tuple(map(len, spans)), axis)
                parts.append(builder.reshape(part, shape, **fields))
        view = (*view[:axis], len(origins), *view[axis + 1 :])
        name = node.outputs[0] if view == _result_shape(lowering, node) else f"{node.name}.padded"
        value = builder.concat(parts, joined_axis, **step_fields(node, name))
    return _moved(lowering, node, [source], value)


def _part(
    lowering: Lowering,
    node: Node,
    value: Value,
    view: Shape,
    spans: Sequence[Sequence[int]],
    name: str | None = None,
) -> Value:
    """The evenly spaced positions `spans` of each axis of `view`."""
    walks = [Walk(len(s), axis, s[1] - s[0] if len(s) > 1 else 1) for axis, s in enumerate(spans)]
    if walks == [Walk(size, axis) for axis, size in enumerate(view)]:
        return value
    return lowering.builder.rearrange(
        value,
        walks,
        view=view,
        start=[span[0] for span in spans],
        shape=as_map(tuple(map(len, spans))),
        **step_fields(node, name or node.outputs[0]),
    )


@LOWERINGS.register("pad")
def _pad(lowering: Lowering, node: Node) -> Operand:
    source = lowering.codes(node)
    shape = _result_shape(lowering, node)
    value = lowering.builder.rearrange(
        source.value,
        [Walk(size, axis) for axis, size in enumerate(shape)],
        view=lowering.source_shape(node),
        start=[-amount for amount in node.attributes["pads_before"]],
        shape=as_map(shape),
        fill=_fill(lowering, node, source),
        loaded=lowering.if_loadable(source.value.range),
        **step_fields(node, node.outputs[0]),
    )
    return replace(source, value=value)


@LOWERINGS.register("resize")
def _resize(lowering: Lowering, node: Node) -> Operand:
    """A shifted repeat runs over one edge, so that edge is doubled first and cropped after."""
    (source,), builder = _sources(lowering, node), lowering.builder
    value, view = source.value, lowering.source_shape(node)
    factors, shifts = node.attributes["factors"], node.attributes["shifts"]
    for axis, shift in enumerate(shifts):
        if shift:
            value = _with_edge_doubled(lowering, node, value, view, axis, last=shift > 0)
            view = (*view[:axis], view[axis] + 1, *view[axis + 1 :])
    walks = []
    for axis, (size, factor) in enumerate(zip(view, factors, strict=True)):
        walks += [Walk(size, axis), Walk(factor, axis, step=0)]
    repeated = tuple(size * factor for size, factor in zip(view, factors, strict=True))
    fields = step_fields(node, node.outputs[0])
    value = builder.rearrange(value, walks, view=view, shape=as_map(repeated), **fields)
    if any(shifts):
        shape = _result_shape(lowering, node)
        start = [shift % factor for shift, factor in zip(shifts, factors, strict=True)]
        walks = [Walk(size, axis) for axis, size in enumerate(shape)]
        value = builder.rearrange(
            value, walks, view=repeated, start=start, shape=as_map(shape), **fields
        )
    return _moved(lowering, node, [source], value)


@LOWERINGS.register("concat")
def _concat(lowering: Lowering, node: Node) -> Operand:
    parts, axis = _sources(lowering, node), node.attributes["axis"]
    values = []
    for name, part in zip(node.inputs, parts, strict=True):
        shape, joined_axis = _around(lowering.graph.tensors[name].shape, axis)
        fields = step_fields(node, f"{node.name}.input")
        values.append(lowering.builder.reshape(part.value, shape, **fields))
    joined = lowering.builder.concat(values, joined_axis, **step_fields(node, node.outputs[0]))
    return _moved(lowering, node, parts, joined)


def _around(shape: Shape, axis: int) -> tuple[Shape, int]:
    """`shape` with three axes, and the one along which it joins others as it does along `axis`."""
    before, after = shape[:axis], shape[axis + 1 :]
    if not after:
        return as_map(shape), 2
    return (math.prod(before), shape[axis] * math.prod(after[:-1]), after[-1]), 1


def _result_shape(lowering: Lowering, node: Node) -> Shape:
    return lowering.graph.tensors[node.outputs[0]].shape


def _sources(lowering: Lowering, node: Node) -> list[Operand]:
    """The node's inputs, with no chain pending."""
    sources = []
    for index, name in enumerate(node.inputs):
        if name not in lowering.operands:
            raise refusal(
                node, f"its input {name!r} is a constant", "Make it an input, or use padding."
            )
        source = lowering.operands[name]
        sources.append(lowering.codes(node, index=index) if source.chain else source)
    return sources


def _transposed(lowering: Lowering, node: Node, view: Shape, perm: Shape) -> Operand:
    order = [axis for axis in perm if view[axis] > 1]
    if order == sorted(order):
        return lowering.operands[node.inputs[0]]
    (source,) = _sources(lowering, node)
    value = lowering.builder.rearrange(
        source.value,
        [Walk(view[axis], axis) for axis in order],
        view=view,
        shape=as_map(_result_shape(lowering, node)),
        **step_fields(node, node.outputs[0]),
    )
    return _moved(lowering, node, [source], value)


def _with_edge_doubled(
    lowering: Lowering, node: Node, value: Value, view: Shape, axis: int, *, last: bool
) -> Value:
    builder, fields = lowering.builder, step_fields(node, f"{node.name}.edge")
    sizes = (*view[:axis], 1, *view[axis + 1 :])
    edge = builder.rearrange(
        value,
        [Walk(size, each) for each, size in enumerate(sizes)],
        view=view,
        start=[size - 1 if last and each == axis else 0 for each, size in enumerate(view)],
        shape=_around(sizes, axis)[0],
        **fields,
    )
    shape, joined_axis = _around(view, axis)
    whole = builder.reshape(value, shape, **fields)
    return builder.concat([whole, edge] if last else [edge, whole], joined_axis, **fields)


def _fill(lowering: Lowering, node: Node, source: Operand) -> int:
    real = node.attributes.get("value", 0.0)
    grid = lowering.graph.tensors[node.outputs[0]].quantization
    if grid is not None and grid.axis is None:
        real = grid.dequantize(grid.quantize(np.array(real), 0), 0)
    code = float((real - source.bias) / source.scale + source.zero_point)
    if abs(code - round(code)) > _ON_GRID:
        raise refusal(
            node,
            f"no code of its input stands for {real:g}, which it pads with",
            "Quantize its result in the source model.",
        )
    return round(code)


def _moved(lowering: Lowering, node: Node, sources: Sequence[Operand], value: Value) -> Operand:
    """The operand for `value`: what differs between positions moves as the values did."""
    shapes = [lowering.graph.tensors[name].shape for name in node.inputs]
    moved: dict[str, Any] = {}
    for key in ("scale", "zero_point", "divisor", "bias"):
        spread = [
            np.broadcast_to(getattr(source, key), source.value.shape).reshape(1, *shape)
            for source, shape in zip(sources, shapes, strict=True)
        ]
        whole = OPERATORS[node.operator].compute(spread, node.attributes)[0]
        moved[key] = refit(whole, whole.shape, value.shape)
    layer = next((source.layer for source in sources if source.layer), None)
    return replace(sources[0], value=value, layer=layer, **moved)
