"""The rules for the tensors that a model computes."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hwgen.graph import Graph, Node, Quantization, Tensor
from hwgen.graph.channel_scales import ChannelScales
from hwgen.ops import traits
from hwgen.ops.links import is_link
from hwgen.ops.plain import plain_tensors
from hwgen.quant.recipe import Widths
from hwgen.quant.targets import CodeType, Target
from hwgen.quant.verifier.grids import SAME, Fault, grid_faults, one_scale_faults, span


class ActivationChecks:
    def __init__(self, graph: Graph, target: Target, widths: Widths) -> None:
        self._graph, self._target, self._default = graph, target, widths.default.activation_bits
        self._rules = [widths.default, *widths.operators.values(), *widths.layers.values()]
        self._exempt = _plain_integers(graph) | plain_tensors(graph)

    def of_input(self, name: str) -> list[Fault]:
        return list(self._tensor_faults(self._graph.tensors[name]))

    def of_node(self, node: Node) -> Iterator[Fault]:
        result = self._graph.tensors[node.outputs[0]]
        if result.name in self._exempt or self._only_unsigns(node):
            return
        if not self._target.handles(node):
            yield Fault(result.name, "operator", "comes from an operator that the target lacks")
        yield from self._tensor_faults(result)
        if result.quantization is None or result.quantization.scale.size > 1:
            return
        if traits(node).whole:
            yield from self._whole_faults(result.name, result.quantization.scale.item())
        if self._target.has_fixed_grid(node):
            yield from self._fixed_faults(node, result.name, result.quantization)
        elif self._target.keeps_grid(node) and not _requantizes(self._graph, node):
            yield from self._kept_faults(node, result.quantization)

    def _only_unsigns(self, node: Node) -> bool:
        """ONNX exports add 128 to the codes that a product of matrices takes second."""
        graph, result = self._graph, node.outputs[0]
        old, new = (graph.tensors[name].quantization for name in (node.inputs[0], result))
        if old is None or new is None or self._target.quantizes == "inputs":
            return False
        moved = replace(old, zero_point=old.zero_point + 128, low=0, high=255)
        for_products = all(traits(reader).contracts for reader in graph.consumers[result])
        return (
            (traits(node).clamps or traits(node).rearranges) and for_products and new.matches(moved)
        )

    def _tensor_faults(self, tensor: Tensor) -> Iterator[Fault]:
        grid = tensor.quantization
        if tensor.name in self._exempt:
            return
        is_wide = grid is None or self._target.leaves_in_float(CodeType(grid.low, grid.high).bits)
        if self._target.quantizes == "inputs" and is_wide:
            yield from self._placement_faults(tensor)
            return
        if grid is None:
            if not self._rounded_later(tensor.name) and not self._only_decoded(tensor.name):
                yield Fault(tensor.name, "type", f"is float, and needs {self._types(tensor)[1]}")
            return
        types, wording = self._types(tensor)
        if grid.format:
            asked = [bits.activations for bits in self._rules if self._target.activations.formats]
            if grid.format not in asked:
                yield Fault(tensor.name, "type", f"has {grid.format.name}, and needs {wording}")
        elif CodeType(grid.low, grid.high) not in types:
            yield Fault(tensor.name, "type", f"has the codes {span(grid)}, and needs {wording}")
        yield from one_scale_faults(tensor, "an activation has one scale")
        yield from grid_faults(tensor, self._target.activations, self._target)

    def _placement_faults(self, tensor: Tensor) -> Iterator[Fault]:
        """The tensor stays in float, which no layer may read unless the widths ask for that."""
        graph, wording = self._graph, self._types(tensor)[1]
        if self._has_codes(tensor):
            return
        for reader in graph.consumers[tensor.name]:
            facts, sources = traits(reader), [graph.tensors[name] for name in reader.inputs]
            adds = facts.affine == "shift" and all(source.data is None for source in sources)
            if (
                facts.weighted
                or facts.contracts
                or (adds and not any(map(self._has_codes, sources)))
            ):
                needs = f"needs {wording} as an input of {reader.name!r} ({reader.operator})"
                yield Fault(tensor.name, "placement", f"stays in float, and {needs}")

    def _has_codes(self, tensor: Tensor) -> bool:
        grid = tensor.quantization
        is_typed = grid is not None and CodeType(grid.low, grid.high) in self._types(tensor)[0]
        return is_typed or tensor.name in self._exempt

    def _types(self, tensor: Tensor) -> tuple[list[CodeType], str]:
        """The legal types, and their description."""
        rule = self._target.activations
        widths = {bits.activation_bits for bits in self._rules if bits.activation_bits}
        if self._default is None or self._on_edge_grid(tensor):
            widths.add(rule.bits)
        types = [
            rule.codes(bits, unsigned=unsigned)
            for bits in sorted(widths)
            for unsigned in sorted({False, rule.may_be_unsigned})
            if rule.least_bits <= bits <= rule.most_bits
        ] or [rule.codes()]
        return types, " or ".join(dict.fromkeys(map(span, types)))

    def _on_edge_grid(self, tensor: Tensor) -> bool:
        """A model's inputs and outputs may keep the target's width under a narrower default."""
        graph = self._graph
        names = (*graph.inputs, *graph.outputs, *ChannelScales.of(graph).ports.values())
        edges = (graph.tensors[name] for name in names if name in graph.tensors)
        grid = tensor.quantization
        return any(grid and edge.quantization and grid.matches(edge.quantization) for edge in edges)

    def _rounded_later(self, name: str) -> bool:
        """Whether the float tensor is only an intermediate of roundings that follow."""
        graph = self._graph
        return name not in graph.outputs and all(
            (is_link(graph, reader) or traits(reader).rearranges)
            and (
                graph.tensors[reader.outputs[0]].quantization is not None
                or self._rounded_later(reader.outputs[0])
            )
            for reader in graph.consumers[name]
        )

    def _only_decoded(self, name: str) -> bool:
        """Whether the float tensor is a model's output that just gives the real value of codes."""
        node = self._graph.producers.get(name)
        if node is None or not self._decodes(node):
            return False
        source = self._graph.tensors[node.inputs[0]]
        readers = self._graph.consumers[name]
        return all(map(self._decodes, readers)) and (
            source.quantization is not None or self._only_decoded(source.name)
        )

    def _decodes(self, node: Node) -> bool:
        """A factor and a shift after the last codes are a port's scale and zero point."""
        facts = traits(node)
        return facts.rearranges or (bool(facts.affine) and is_link(self._graph, node))

    def _whole_faults(self, name: str, scale: float) -> Iterator[Fault]:
        has_format = any(bits.activation_fraction_bits is not None for bits in self._rules)
        if scale % 1 and not has_format:
            needs = "a whole number of at least 1"
            yield Fault(name, "fixed scale", f"has the scale {scale:.7g}, and needs {needs}")

    def _fixed_faults(self, node: Node, name: str, grid: Quantization) -> Iterator[Fault]:
        if any(bits.activation_fraction_bits is not None for bits in self._rules):
            return  # the user's own format beats the target's
        rule, limits = self._target.rule(node), traits(node).fixed_range
        scale, zero_point = grid.scale.item(), grid.zero_point.item()
        has = f"has the scale {scale:.7g} and the zero point {zero_point:g}"
        own_width = CodeType(grid.low, grid.high).bits == self._target.activations.bits
        if rule.scale is not None and own_width:
            if not math.isclose(scale, rule.scale, rel_tol=SAME) or zero_point != rule.zero_point:
                needs = f"{rule.scale:.7g} and {rule.zero_point}"
                yield Fault(name, "fixed scale", f"{has}, and needs {needs}")
        elif limits and grid.high - grid.low > 1:
            # The last step may be cut off, and a power of two may be up to twice too large.
            low, high = (scale * (code - zero_point) for code in (grid.low, grid.high))
            slack = scale * (1 + SAME) + SAME
            short = low > limits[0] + slack or high < limits[1] - slack
            if short or high > 2 * max(map(abs, limits)) + slack:
                needs = f"{limits[0]:g} to {limits[1]:g}"
                yield Fault(name, "fixed scale", f"{has}, which do not suit the range {needs}")

    def _kept_faults(self, node: Node, grid: Quantization) -> Iterator[Fault]:
        for source in (self._graph.tensors[name] for name in dict.fromkeys(node.inputs)):
            given = source.quantization
            if given is None or given.scale.size > 1:
                continue
            same = np.allclose(given.scale, grid.scale, rtol=SAME, atol=0)
            if not same or np.any(given.zero_point != grid.zero_point):
                yield Fault(
                    source.name,
                    "same scale",
                    f"has the scale {given.scale.item():.7g} and the zero point "
                    f"{given.zero_point.item():g}, and the result {grid.scale.item():.7g} and "
                    f"{grid.zero_point.item():g}",
                )


def _requantizes(graph: Graph, node: Node) -> bool:
    """Importers state a change of grid as a reshape to the same shape."""
    return traits(node).rearranges and node.attributes == {
        "shape": graph.tensors[node.inputs[0]].shape
    }


def _plain_integers(graph: Graph) -> set[str]:
    """Booleans, indices and counts, which stand for themselves, and what is copied from them."""

    def is_plain(tensor: Tensor) -> bool:
        grid = tensor.quantization
        unscaled = grid is None or (np.all(grid.scale == 1) and not grid.zero_point.any())
        return np.dtype(tensor.dtype).kind in "biu" and bool(unscaled)

    plain = {name for name in graph.inputs if is_plain(graph.tensors[name])}
    for node in graph.nodes:
        result = graph.tensors[node.outputs[0]]
        grid, sources = result.quantization, (graph.tensors[name] for name in node.inputs)
        if (grid is None and np.dtype(result.dtype).kind in "biu") or any(
            source.name in plain
            and grid
            and source.quantization
            and grid.matches(source.quantization)
            for source in sources
        ):
            plain.add(result.name)
    return plain
