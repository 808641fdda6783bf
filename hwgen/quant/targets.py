"""The integer types and the rounding rule that a model is quantized to."""

from dataclasses import dataclass

from hwgen.integer.primitives import Rounding
from hwgen.integer.range import Range
from hwgen.registry import Registry


@dataclass(frozen=True, kw_only=True)
class Target:
    """Activations are asymmetric with one scale; weights are symmetric with one per channel."""

    activations: Range
    weights: Range
    bias: Range
    rounding: Rounding


TARGETS: Registry[Target] = Registry("target")
TARGETS.add(
    "int8",
    Target(
        activations=Range(-128, 127),
        weights=Range(-127, 127),
        bias=Range(-(2**31), 2**31 - 1),
        rounding=Rounding.TWICE,
    ),
)
