"""Checks a quantized graph against a target's rules.

It reads the finished annotations and shares no code with the solver that made them, so that a
mistake there cannot excuse itself here.
"""

from dataclasses import asdict, dataclass, replace

from hwgen.graph import Graph
from hwgen.quant.recipe import Bits, Widths
from hwgen.quant.targets import Target
from hwgen.quant.verifier.activations import ActivationChecks
from hwgen.quant.verifier.constants import constant_faults
from hwgen.support.display import shown
from hwgen.support.errors import CheckError
from hwgen.support.wording import counted

__all__ = ["Verification", "Violation", "recorded_widths", "verify", "with_widths"]


@dataclass(frozen=True, kw_only=True)
class Violation:
    """`rule` is one of those in docs/quantization.md. An input stands for its own `node`."""

    node: str
    operator: str
    tensor: str
    rule: str
    detail: str

    def __str__(self) -> str:
        return f"{self.node} ({self.operator}): {self.rule}: {self.tensor!r} {self.detail}."


@shown
@dataclass(frozen=True, kw_only=True)
class Verification:
    """Every violation of the rules of `target` in a model of `nodes` nodes, in running order."""

    target: str
    nodes: int
    violations: tuple[Violation, ...]

    def require(self, advice: str = "") -> None:
        """Raise a `CheckError` that lists the violations, if there are any."""
        if self.violations:
            count = counted(len(self.violations), "violation")
            lines = [f"{count} of the target {self.target}:", *(f"  {v}" for v in self.violations)]
            raise CheckError("\n".join([*lines, advice]).rstrip())


def verify(graph: Graph, target: Target, widths: Widths) -> Verification:
    """A width other than the target's own is legal only where `widths` asks for it."""
    activations = ActivationChecks(graph, target, widths)
    places = [(name, "input", activations.of_input(name)) for name in graph.inputs]
    for node in graph.nodes:
        faults = [*activations.of_node(node), *constant_faults(graph, node, target, widths)]
        places.append((node.name, node.operator, faults))
    violations = tuple(
        Violation(node=name, operator=operator, tensor=tensor, rule=rule, detail=detail)
        for name, operator, faults in places
        for tensor, rule, detail in faults
    )
    return Verification(target=target.name, nodes=len(graph.nodes), violations=violations)


def with_widths(graph: Graph, widths: Widths) -> Graph:
    """`graph` with a record of the widths that were asked for. The order of patterns matters."""
    rules = [
        [(name, asdict(bits)) for name, bits in table.items()]
        for table in (widths.operators, widths.layers)
    ]
    stored = {"default": asdict(widths.default), "rules": rules}
    return replace(graph, metadata={**graph.metadata, "widths": stored})


def recorded_widths(graph: Graph) -> Widths:
    """The widths that were asked for when hwgen quantized `graph`."""
    stored = graph.metadata.get("widths")
    if stored is None:
        return Widths()
    operators, layers = ({name: Bits(**bits) for name, bits in rules} for rules in stored["rules"])
    return Widths(Bits(**stored["default"]), operators, layers)
