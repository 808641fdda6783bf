"""The integer types and the rounding rule that a model is quantized to."""

from dataclasses import dataclass

from hwgen.registry import Registry


@dataclass(frozen=True)
class CodeType:
    """The least and the greatest code that a kind of tensor may hold."""

    low: int
    high: int


@dataclass(frozen=True, kw_only=True)
class Target:
    """Activations are asymmetric with one scale; weights are symmetric with one per channel."""

    activations: CodeType
    weights: CodeType
    bias: CodeType
    rounding: str
    """The name of the rule by which every rescale rounds."""


TARGETS: Registry[Target] = Registry("target")
TARGETS.add(
    "int8",
    Target(
        activations=CodeType(-128, 127),
        weights=CodeType(-127, 127),
        bias=CodeType(-(2**31), 2**31 - 1),
        rounding="twice",
    ),
)
