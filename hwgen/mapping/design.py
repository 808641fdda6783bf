"""The hardware for a program: stages, the streams between them, and what to expect of them."""

from collections.abc import Mapping
from dataclasses import dataclass

from hwgen.gateware.blueprint import Blueprint
from hwgen.integer.program import Port, Program
from hwgen.integer.range import Range
from hwgen.mapping.area import Area
from hwgen.mapping.layout import Layout


@dataclass(frozen=True)
class Stream:
    """A valid/ready connection that carries the program's value `value`, `range.bits` per lane."""

    name: str
    value: str
    layout: Layout
    range: Range

    @property
    def width(self) -> int:
        return self.layout.lanes * self.range.bits


@dataclass(frozen=True, eq=False)
class Rom:
    """Constants for a stage's `RomPort` named `port`: `words` of `width` bits, never negative.

    `style` is "block" or "logic". `contents` says in a sentence what a word holds.
    """

    name: str
    port: str
    width: int
    words: tuple[int, ...]
    style: str
    contents: str


@dataclass(frozen=True, eq=False)
class Stage:
    """One instance in the top level.

    `inputs` and `outputs` map the component's stream ports to stream names. `layer` is the user's
    name of the layer that the stage computes or, if it only `transports` values, serves.
    `cycles` is how long it is busy with a frame.
    """

    name: str
    kind: str
    layer: str
    sources: tuple[str, ...]
    summary: str
    transports: bool
    blueprint: Blueprint
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    roms: tuple[Rom, ...]
    cycles: int
    multipliers: int
    macs: int
    area: Area


@dataclass(frozen=True, eq=False)
class AxisPort:
    """An AXI4-Stream port of the core, wired to the `axis` member of the stage named `stage`.

    Its signals are `prefix` + `_tdata`, `_tkeep`, `_tlast`, `_tvalid` and `_tready`. The layout is
    gapless. Each lane is `lane_bits` wide, a whole number of bytes, and is extended from `range`.
    """

    prefix: str
    port: Port
    stage: str
    layout: Layout
    range: Range
    lane_bits: int

    @property
    def width(self) -> int:
        return self.layout.lanes * self.lane_bits


@dataclass(frozen=True, eq=False)
class Design:
    """Stages come after the stages that feed them.

    The names of stages, streams and ROMs are distinct identifiers. A stream's name is unique
    among streams and may equal its producer's.
    """

    program: Program
    stages: tuple[Stage, ...]
    streams: Mapping[str, Stream]
    inputs: tuple[AxisPort, ...]
    outputs: tuple[AxisPort, ...]
    clock_mhz: float
    interval: int
    latency: int

    @property
    def multipliers(self) -> int:
        return sum(stage.multipliers for stage in self.stages)

    @property
    def macs_executed(self) -> int:
        return sum(stage.macs for stage in self.stages)

    @property
    def area(self) -> Area:
        return sum((stage.area for stage in self.stages), Area())
