"""The recipes to try when the usual one leaves a model far from float."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from hwgen.data import Dataset
from hwgen.graph import Graph, Tensor
from hwgen.ops import traits
from hwgen.quant.recipe import Bits, Recipe
from hwgen.quant.repair import chosen_repairs
from hwgen.quant.repair.widening import WIDE_BITS
from hwgen.quant.solver import Group, solve
from hwgen.quant.targets import load_target
from hwgen.support.toml_file import names_a_file


class Remedy(NamedTuple):
    description: str
    recipe: Recipe


def free_remedies(graph: Graph, data: Dataset, recipe: Recipe) -> Iterator[Remedy]:
    """Those that only choose other numbers, and so cost next to nothing in hardware."""
    usual = chosen_repairs(graph, recipe, data)
    if more := [name for name in ("equalize", "smooth") if name not in usual]:
        yield Remedy("channels of even size", replace(recipe, repairs=(*usual, *more)))
    if recipe.calibrator is None and _is_open(recipe, "activation"):
        yield Remedy("ranges that clip nothing", replace(recipe, calibrator="minmax"))


def wider_remedies(graph: Graph, data: Dataset, recipe: Recipe) -> list[Remedy]:
    """From the cheapest to the widest. None changes a width that the user set."""
    remedies, widest, parts = [], recipe, []
    if wide := wide_activations(recipe):
        edges = _with_wide_edges(graph, recipe)
        usual = chosen_repairs(graph, recipe, data)
        widest, parts = wide.recipe, ["activations"]
        remedies = [
            Remedy(f"{WIDE_BITS} bits for the inputs and outputs", edges),
            Remedy(
                f"{WIDE_BITS} bits for the inputs, outputs and sensitive activations",
                replace(edges, repairs=(*usual, "widen")),
            ),
            wide,
        ]
    if _is_open(recipe, "weight"):
        description = f"{WIDE_BITS} bits for the {' and '.join([*parts, 'weights'])}"
        remedies.append(Remedy(description, _with_default(widest, Bits(weight_bits=WIDE_BITS))))
    return remedies


def wide_activations(recipe: Recipe) -> Remedy | None:
    if not _is_open(recipe, "activation"):
        return None
    wide = _with_default(recipe, Bits(activation_bits=WIDE_BITS))
    return Remedy(f"{WIDE_BITS} bits for the activations", wide)


def wider_operands(graph: Graph, quantized: Graph, recipe: Recipe) -> Remedy | None:
    """For layers whose results hwgen found to need 16 bits, where there are any.

    Narrow inputs and weights put errors as large as a narrow rounding's into those results.
    """
    if not (_is_open(recipe, "activation") and _is_open(recipe, "weight")):
        return None
    groups = solve(graph, load_target(recipe.target), recipe.widths).groups
    layers = dict(recipe.widths.layers)
    for node in graph.nodes:
        result = quantized.tensors.get(node.outputs[0])
        grid = result and result.quantization
        is_wide = grid and (grid.high - grid.low).bit_length() == WIDE_BITS
        if traits(node).weighted and is_wide and recipe.widths.particular(node) == Bits():
            layers[node.name] = Bits(weight_bits=WIDE_BITS)
            if (group := groups.get(node.inputs[0])) and _may_widen(group):
                _widen(graph, group.members[0], layers)
    if layers == recipe.widths.layers:
        return None
    wider = replace(recipe, widths=replace(recipe.widths, layers=layers))
    return Remedy("wider inputs and weights for the layers with sensitive results", wider)


def _may_widen(group: Group) -> bool:
    return not group.wish.activation_bits and not isinstance(group.fixed_by, Tensor)


def _widen(graph: Graph, tensor: str, layers: dict[str, Bits]) -> None:
    layer = graph.producers[tensor].name if tensor in graph.producers else tensor
    layers[layer] = Bits(activation_bits=WIDE_BITS).over(layers.get(layer, Bits()))


def _is_open(recipe: Recipe, kind: str) -> bool:
    """Whether the width of this kind of tensor is left to hwgen, and may be wider.

    A target of the user's own sets widths. So do fraction bits, which are part of a format.
    """
    target, widths = load_target(recipe.target), recipe.widths
    rule = target.weights if kind == "weight" else target.activations
    rules = (widths.default, *widths.operators.values(), *widths.layers.values())
    return (
        not names_a_file(recipe.target)
        and rule.bits < WIDE_BITS <= rule.most_bits
        and getattr(widths.default, f"{kind}_bits") is None
        and getattr(widths.default, f"{kind}s") is None
        and all(getattr(bits, f"{kind}_fraction_bits") is None for bits in rules)
    )


def _with_default(recipe: Recipe, bits: Bits) -> Recipe:
    return replace(recipe, widths=replace(recipe.widths, default=bits.over(recipe.widths.default)))


def _with_wide_edges(graph: Graph, recipe: Recipe) -> Recipe:
    groups = solve(graph, load_target(recipe.target), recipe.widths).groups
    layers = dict(recipe.widths.layers)
    for name in (*graph.inputs, *graph.outputs):
        if (group := groups.get(name)) and _may_widen(group):
            _widen(graph, name, layers)
    return replace(recipe, widths=replace(recipe.widths, layers=layers))
