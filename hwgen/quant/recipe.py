"""Everything that a user can choose about quantization."""

import difflib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from hwgen.graph import Graph, Node
from hwgen.graph.formats import NumberFormat, parse_format
from hwgen.graph.names import matches_any
from hwgen.ops import OPERATORS, traits
from hwgen.support.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Bits:
    """The widths of a layer's weights and of its result. None leaves one to a more general rule.

    Fraction bits set the scale to `2 ** -fraction_bits`, whatever the tensor's range. A format
    states its own width, so of a format and a width the more particular rule wins.
    """

    weight_bits: int | None = None
    activation_bits: int | None = None
    weight_fraction_bits: int | None = None
    activation_fraction_bits: int | None = None
    weight_format: str | None = None
    activation_format: str | None = None

    def over(self, general: "Bits") -> "Bits":
        own: dict[str, Any] = {k: v for k, v in vars(self).items() if v is not None}
        for kind in ("weight", "activation"):
            widths = f"{kind}_bits", f"{kind}_fraction_bits"
            if own.get(f"{kind}_format", "int") != "int":
                own |= dict.fromkeys(widths)
            elif not own.keys().isdisjoint(widths):
                own.setdefault(f"{kind}_format", None)
        return replace(general, **own)

    @property
    def weights(self) -> NumberFormat | None:
        return parse_format(self.weight_format)

    @property
    def activations(self) -> NumberFormat | None:
        return parse_format(self.activation_format)

    @property
    def for_activations(self) -> "Bits":
        return replace(self, weight_bits=None, weight_fraction_bits=None, weight_format=None)


@dataclass(frozen=True)
class Widths:
    """A layer's name beats a pattern, which beats earlier patterns, its operator and `default`."""

    default: Bits = Bits()
    operators: Mapping[str, Bits] = field(default_factory=dict)
    layers: Mapping[str, Bits] = field(default_factory=dict)

    def of(self, *nodes: Node) -> Bits:
        """The widths of a layer, or of several that share one rounding."""
        return self.particular(*nodes).over(self.default)

    def particular(self, *nodes: Node) -> Bits:
        """As `of`, without the default."""
        names = _names(nodes)
        rules = [self.operators.get(node.operator, Bits()) for node in nodes]
        rules += [bits for pattern, bits in self._patterns.items() if matches_any(pattern, names)]
        rules += [self.layers[name] for name in names if name in self.layers]
        result = Bits()
        for rule in rules:
            result = rule.over(result)
        return result

    @cached_property
    def _patterns(self) -> dict[str, Bits]:
        """The rules with wildcards. The others, of which each layer may have one, are looked up."""
        return {key: bits for key, bits in self.layers.items() if not set(key).isdisjoint("*?[")}

    def check(self, graph: Graph) -> None:
        """Refuse rules that name nothing, since they would be without effect."""
        for operator in self.operators:
            OPERATORS.require(operator)
        every = dict.fromkeys(_names(graph.nodes))
        weighted = dict.fromkeys(_names(node for node in graph.nodes if traits(node).weighted))
        for pattern, bits in self.layers.items():
            names, inputs, kind = every, graph.inputs, "layer"
            if bits.for_activations == Bits():
                names, inputs, kind = weighted, (), "layer with weights"
            if pattern not in inputs and not matches_any(pattern, names):
                spelled = {name.casefold(): name for name in (*names, *inputs)}
                nearest = difflib.get_close_matches(pattern.casefold(), spelled, n=3, cutoff=0)
                raise InputError(
                    f'[layers."{pattern}"] matches no {kind}. The nearest names are '
                    f"{', '.join(repr(spelled[name]) for name in nearest) or 'none'}; "
                    "`hwgen inspect` lists all."
                )


def _names(nodes: Iterable[Node]) -> list[str]:
    return [name for node in nodes for name in (*node.sources, node.name)]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """How to quantize a float model. None leaves a choice to hwgen.

    Attributes:
        target: A target's name, or the path of a TOML file.
        calibrator_setting: The calibrator's one number, such as the percentile.
        input_range: The range of each input when there is no calibration data.
        tighten: Whether inner ranges are then estimated from the model, or are that range too.
        repairs: The names of the accuracy repairs to make.
    """

    target: str | os.PathLike[str] = "int8"
    widths: Widths = Widths()
    calibrator: str | None = None
    calibrator_setting: float | None = None
    input_range: tuple[float, float] | None = None
    tighten: bool = True
    repairs: tuple[str, ...] | None = None
