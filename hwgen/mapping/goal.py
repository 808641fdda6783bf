"""What the user asks of a design."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Folding:
    """What a convolution or dense layer works on in one cycle. None lets hwgen choose.

    `inputs` and `outputs` count channels within a group, `groups` the groups (for a depthwise
    layer, its channels), `kernel_rows` and `kernel_columns` the kernel positions. The layer has
    their product of multipliers. None of them has to divide its dimension.
    """

    inputs: int | None = None
    outputs: int | None = None
    groups: int | None = None
    kernel_rows: int | None = None
    kernel_columns: int | None = None


@dataclass(frozen=True, kw_only=True)
class Goal:
    """At most one of `multipliers`, `interval` and `fps`. `foldings` are by layer name."""

    multipliers: int | None = None
    interval: int | None = None
    fps: float | None = None
    clock_mhz: float = 100.0
    foldings: Mapping[str, Folding] = field(default_factory=dict)
