"""Gives each tensor its grid, from ranges that are already known."""

import logging
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hwgen.graph import Graph, NameManager, Node, Quantization, Tensor
from hwgen.graph.channel_scales import ChannelScales
from hwgen.ops import traits
from hwgen.ops.embedding import table_rows
from hwgen.ops.plain import plain_tensors
from hwgen.quant import reasons
from hwgen.quant.calibrators import DEFAULT_PERCENTILE, Limits, Request, choose_range
from hwgen.quant.format_grids import check_sums, format_obstacle
from hwgen.quant.loop_scales import FACTOR_REASON, FAMILY_REASON, related_grids, tight_loops
from hwgen.quant.parameters import activation_grid, fixed_grid, quantize_weights, whole_grid
from hwgen.quant.placement import STAND_IN_BITS, STAND_IN_HEADROOM, stays_float
from hwgen.quant.recipe import Bits, Recipe, Widths
from hwgen.quant.solver import Group, Solution, solve
from hwgen.quant.statistics import Statistics
from hwgen.quant.targets import Target, load_target
from hwgen.support.errors import InputError

Ranges = Mapping[str, Limits | Statistics]
"""By tensor, the least and the greatest value to make room for, or statistics to pick them from."""

_OUTPUT_HEADROOM = 1.1
_log = logging.getLogger(__name__)


def activation_bits(graph: Graph, recipe: Recipe) -> dict[str, int]:
    """The width of each tensor of the float graph that is rounded. `assign` needs their ranges.

    The names are the same whatever the recipe's widths.
    """
    target = load_target(recipe.target)
    _check_widths(recipe.widths, target)
    solution = solve(graph, target, recipe.widths)
    return {
        name: _bits(solution, group, target, recipe.widths).activation_bits
        or target.activations.bits
        for name, group in solution.groups.items()
        if name in graph.tensors
    }


def assign(graph: Graph, ranges: Ranges, recipe: Recipe) -> Graph:
    """The float graph with annotations, and with codes for its weights. This needs no data."""
    target = load_target(recipe.target)
    _check_widths(recipe.widths, target)
    solution = solve(graph, target, recipe.widths)
    graph = solution.graph
    _check_outputs(graph, solution.groups)
    tensors = dict(graph.tensors)
    why: dict[str, tuple[str, ...]] = {}
    sized = ChannelScales.of(graph).limits
    grids: dict[Group, Quantization] = {}
    for group in dict.fromkeys(solution.groups.values()):
        bits = _bits(solution, group, target, recipe.widths)
        limits = {
            name: (sized[name][0], sized[name][1])
            if name in sized
            else _limits(graph, group, ranges[name], target, bits, recipe)
            for name in group.observed
        }
        grids[group] = _grid(graph, group, limits, target, bits)
        why |= reasons.for_group(group, limits, target, bits, solution.conflicts, sized)
    loops = tight_loops(graph, target, recipe.widths)
    related = related_grids(graph, loops, solution.groups, grids)
    why |= {name: (*why[name], FAMILY_REASON) for group in related for name in group.members}
    for group, grid in (grids | related).items():
        tensors |= {name: replace(tensors[name], quantization=grid) for name in group.members}
    names = NameManager(tensors)
    nodes = []
    for node in graph.nodes:
        if traits(node).weighted:
            bits = recipe.widths.of(node)
            result = tensors[node.outputs[0]].quantization if node.outputs[0] in loops else None
            coded = _integer_weights(node, graph, tensors[node.inputs[0]], target, bits, result)
            # The codes depend on this layer's input scale, so layers cannot share them.
            coded = [
                replace(t, name=names.claim(t.name)) if len(graph.consumers[t.name]) > 1 else t
                for t in coded
            ]
            tensors |= {tensor.name: tensor for tensor in coded}
            why |= reasons.for_weights(node, graph, coded, target, bits)
            why[coded[0].name] += (FACTOR_REASON,) * bool(result and not bits.weights)
            node = replace(node, inputs=(node.inputs[0], *(tensor.name for tensor in coded)))
        elif traits(node).looks_up and (table := graph.tensors[node.inputs[1]]).quantization:
            # Rows are stored on the result's grid, whatever codes the source kept them in.
            name, rows = names.claim(table.name), table.real_data.astype(np.float32)
            tensors[name] = Tensor(name, table.shape, data=rows)
            node = replace(node, inputs=(node.inputs[0], name))
        nodes.append(node)
    used = {*graph.inputs, *graph.outputs, *(n for x in nodes for n in x.inputs + x.outputs)}
    facts = {
        "target": target.name,
        "target_rules": target.model_dump(mode="json", exclude_defaults=True),
        "rounding": target.rounding.value,
        "reasons": why,
    }
    return replace(
        graph,
        tensors={name: tensor for name, tensor in tensors.items() if name in used},
        nodes=tuple(nodes),
        metadata={**graph.metadata, **facts},
    )


def _check_widths(widths: Widths, target: Target) -> None:
    for bits in (widths.default, *widths.operators.values(), *widths.layers.values()):
        for key, width, rule in (
            ("weight_bits", bits.weight_bits, target.weights),
            ("activation_bits", bits.activation_bits, target.activations),
        ):
            if width is not None and not rule.least_bits <= width <= rule.most_bits:
                raise InputError(
                    f"{key} is {width}, and the target {target.name} allows {rule.least_bits} to "
                    f"{rule.most_bits}. Choose one of those."
                )
        for chosen, rule in (
            (bits.weights, target.weights),
            (bits.activations, target.activations),
        ):
            if chosen and not rule.formats:
                raise InputError(
                    f"The target {target.name} has only integers, and no {chosen.name}. Leave "
                    "out the format or the target."
                )
        fractions = (bits.weight_fraction_bits, bits.activation_fraction_bits)
        if fractions != (None, None) and not target.power_of_two:
            raise InputError(
                f"Fraction bits describe fixed-point formats, which the target {target.name} "
                "does not have. Add --target fixed."
            )


def _check_outputs(graph: Graph, groups: Mapping[str, Group]) -> None:
    """An integer output is read as codes, which only an integer input's grid leaves unscaled."""
    plain = plain_tensors(graph)
    for output in (graph.tensors[name] for name in graph.outputs if name not in plain):
        group = groups.get(output.name)
        if np.issubdtype(output.dtype, np.integer) and not (
            group and isinstance(group.fixed_by, Tensor)
        ):
            raise InputError(
                f"The output {output.name!r} has type {output.dtype}, and quantizing would scale "
                "it. Export the model with float outputs."
            )


def _bits(solution: Solution, group: Group, target: Target, widths: Widths) -> Bits:
    """A narrow default spares the model's inputs and outputs, where it saves least."""
    graph, default = solution.graph, widths.default.for_activations
    asked = group.wish.over(default).activations
    if asked and (cause := format_obstacle(graph, group, solution.groups)):
        if group.wish.activations:
            raise InputError(
                f"The tensor {group.members[0]!r} cannot have the format {asked.name}, as {cause}. "
                "Set activation_format for other layers, or as the default."
            )
        default = Bits()
    if stays_float(graph, group.members, target):
        return group.wish.over(Bits(activation_bits=STAND_IN_BITS))
    edges = {*graph.inputs, *graph.outputs, *ChannelScales.of(graph).ports.values()}
    at_edge = not edges.isdisjoint(group.members)
    if at_edge and (default.activation_bits or target.activations.bits) < target.activations.bits:
        default = Bits()
    return group.wish.over(default)


def _limits(
    graph: Graph,
    group: Group,
    seen: Limits | Statistics,
    target: Target,
    bits: Bits,
    recipe: Recipe,
) -> Limits:
    """The range that the calibrator picks for one of the group's tensors, at the group's width."""
    first = graph.producers.get(group.members[0])
    if first and traits(first).looks_up and len(group.observed) == 1:
        # Calibration meets few of the rows.
        table = graph.tensors[first.inputs[1]].real_data
        return float(table.min()), float(table.max())
    is_exact = group.fixed_by or group.whole
    if target.leaves_in_float(bits.activation_bits) and not is_exact:
        low, high = (seen.low, seen.high) if isinstance(seen, Statistics) else seen
        return low * STAND_IN_HEADROOM, high * STAND_IN_HEADROOM
    if not isinstance(seen, Statistics):
        return seen
    # Of a model's scores the largest matter most, so by default they are not clipped.
    scores = any(
        name in graph.outputs
        or any(traits(node).normalizes or traits(node).ranks for node in graph.consumers[name])
        for name in group.members
    )
    rule, number_format = target.activations, bits.activations
    # With so many octaves, clipping would hardly make the small values finer.
    roomy = number_format and number_format.exponent_bits > 2 and number_format.mantissa_bits
    calibrator = recipe.calibrator or ("minmax" if scores or roomy else "mse")
    codes = rule.codes(number_format.bits if number_format else bits.activation_bits)
    request = Request(
        steps=codes.high - codes.low,
        symmetric=bool(number_format)
        or (rule.symmetric and not (rule.may_be_unsigned and seen.low >= 0)),
        percentile=recipe.calibrator_setting or DEFAULT_PERCENTILE,
    )
    low, high = choose_range(seen, "minmax" if is_exact else calibrator, request)
    # Unseen samples score past the calibrated extremes, and nothing after them hides the clipping.
    if _is_layer_output(graph, group) and not recipe.calibrator and not target.power_of_two:
        return low * _OUTPUT_HEADROOM, high * _OUTPUT_HEADROOM
    return low, high


def _is_layer_output(graph: Graph, group: Group) -> bool:
    """Whether the group is a weighted layer's result that is ranked or leaves the model."""
    first = graph.producers.get(group.members[0])
    only_moved = all(traits(node).rearranges or traits(node).ranks for node in group.ties)
    ranked = any(traits(node).ranks for name in group.members for node in graph.consumers[name])
    leaves = ranked or not {*graph.outputs}.isdisjoint(group.members)
    return first is not None and traits(first).weighted and only_moved and leaves


def _raises_negatives(graph: Graph, name: str, ranges: Mapping[str, Limits]) -> bool:
    """Whether the tensor is the exponent of a negative base, for which it must stay whole."""
    for node in (node for node in graph.consumers[name] if node.operator == "pow"):
        base, exponent = node.inputs[:: -1 if node.attributes.get("swapped") else 1]
        tensor = graph.tensors[base]
        least = ranges.get(base, (-1, 0))[0] if tensor.data is None else tensor.real_data.min()
        if exponent == name and least < 0:
            return True
    return False


def _grid(
    graph: Graph, group: Group, ranges: Mapping[str, Limits], target: Target, bits: Bits
) -> Quantization:
    if isinstance(group.fixed_by, Node):
        return fixed_grid(group.fixed_by, target, bits)
    low = min(ranges[name][0] for name in group.observed)
    high = max(ranges[name][1] for name in group.observed)
    if group.fixed_by:
        # Integers need no rounding, so they are their own codes.
        limits = np.iinfo(group.fixed_by.dtype)
        if limits.bits <= 16:
            low, high = limits.min, limits.max
        if rows := table_rows(graph, group.fixed_by.name):
            low, high = 0, min(rows - 1, limits.max)
        return Quantization(np.array(1.0), np.array(0), min(int(low), 0), max(int(high), 0))
    is_exponent = any(_raises_negatives(graph, name, ranges) for name in group.members)
    if (group.whole or is_exponent) and bits.activation_fraction_bits is None:
        return whole_grid(low, high, target, bits, fractions=not group.whole)
    if low == high == 0:
        _log.warning(
            "The tensor %r is zero on all calibration data, so its scale is a guess.",
            group.members[0],
        )
    readers = [traits(node) for name in group.members for node in graph.consumers[name]]
    bipolar = all(
        facts.weighted or facts.picks_largest or (facts.copies and not facts.fill_attribute)
        for facts in readers
    )
    return activation_grid(low, high, target, bits, bipolar=bipolar)


def _integer_weights(
    node: Node,
    graph: Graph,
    source: Tensor,
    target: Target,
    bits: Bits,
    result: Quantization | None,
) -> list[Tensor]:
    """With the grid of the `result`, the rescale to it gets short factors."""
    weights, *bias = (graph.tensors[name] for name in node.inputs[1:])
    if source.quantization is None or any(tensor.data is None for tensor in (weights, *bias)):
        raise InputError(
            f"Layer {node.name!r} needs a computed input, and constants for its weights and bias. "
            "Export the model with its parameters."
        )
    coded = quantize_weights(
        weights,
        bias[0] if bias else None,
        source.quantization,
        target,
        bits,
        per_channel=target.per_channel(node),
        unit=float(result.scale) / float(source.quantization.scale) if result else None,
    )
    check_sums(node, coded[0], source.quantization)
    return coded
