"""The hardware for a program: stages, the streams between them, and what to expect of them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.memory.store import StoreSpec
from hwgen.integer.program import Port, Program
from hwgen.integer.range import Range
from hwgen.mapping.devices.area import Area
from hwgen.mapping.engine.plan import EnginePlan
from hwgen.mapping.folding import Folding
from hwgen.mapping.goal import Goal
from hwgen.mapping.layout import Layout
from hwgen.mapping.ports import PortStyle
from hwgen.mapping.timing import Behaviour
from hwgen.mapping.unrolled.pipeline import Pipelined

_WEIGHT_PORTS = ("weights", "biases", "scales", "shifts", "thresholds", "level", "rows")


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

    `style` is "block" or "logic". `contents` says in a sentence what a word holds. A `loaded` one
    is a RAM that the image fills, and its style can also be "distributed".
    """

    name: str
    port: str
    width: int
    words: tuple[int, ...]
    style: str
    contents: str
    loaded: bool = False


@dataclass(frozen=True, eq=False)
class Stage:
    """One instance in the top level.

    `inputs` and `outputs` map the component's stream ports to stream names. `layer` is the user's
    name of the layer that the stage computes or, if it only `transports` values, serves.
    `cycles` is how long it is busy with a frame. `products` are its multipliers by layer. A stage
    of unrolled layers has their `circuit`, and the name by which its component asks for that.
    `foldings` are those of its convolutions, dense layers and matmuls.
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
    products: Mapping[str, int]
    macs: int
    area: Area
    circuit: Pipelined | None = None
    circuit_module: str = ""
    foldings: Mapping[str, Folding] = field(default_factory=dict)
    behaviour: Behaviour | None = None

    @property
    def multipliers(self) -> int:
        return sum(self.products.values())

    @property
    def clears_state(self) -> bool:
        """Whether it takes the top level's `clear_state`."""
        head, engine = (self.blueprint.parameters.get(key) for key in ("head", "spec"))
        return getattr(head, "marks_fresh", False) or getattr(engine, "state", False)

    @property
    def adders(self) -> int:
        return self.circuit.adders if self.circuit else 0


@dataclass(frozen=True, eq=False)
class AxisPort:
    """An AXI4-Stream port of the core, wired to the `axis` member of the stage named `stage`.

    Its signals are `prefix` + `_tdata`, `_tkeep`, `_tlast`, `_tvalid` and `_tready`, and for video
    `_tuser`. Each row of the layout ends with `tlast`; only video has more than one. Each lane is
    `lane_bits` wide, a whole number of bytes, and is extended from `range`.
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

    @property
    def last_bytes(self) -> int:
        """The bytes in use in a beat with `tlast`."""
        return ((self.layout.row - 1) % self.layout.lanes + 1) * self.lane_bits // 8


@dataclass(frozen=True, eq=False)
class Design:
    """Stages come after the stages that feed them, except on the `ways_back`.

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
    port_style: PortStyle
    engine: EnginePlan | None = None
    stream_image: bytes = b""  # what fills the `loaded_roms`
    goal: Goal | None = None  # of a design with those, with which to map another model

    @property
    def loaded_roms(self) -> list[Rom]:
        return [rom for stage in self.stages for rom in stage.roms if rom.loaded]

    @property
    def architecture(self) -> str:
        return "engine" if self.engine else "stream"

    @property
    def clears_state(self) -> bool:
        """Whether the core has the input `clear_state`. An engine may keep it for another model."""
        return self.engine.spec.state if self.engine else self.program.carries_state

    @property
    def external_image(self) -> bool:
        """Whether the core has an AXI4 port, through which an engine reads its image."""
        return bool(self.engine and self.engine.external)

    @property
    def store(self) -> StoreSpec | None:
        """What gives an engine its image, on a board with a memory for that."""
        return self.engine.store if self.engine else None

    @property
    def weight_memory_bits(self) -> int:
        roms = [rom for stage in self.stages for rom in stage.roms]
        image = 8 * len(self.engine.image_bytes) if self.engine else 0
        return image + sum(r.width * len(r.words) for r in roms if r.port.startswith(_WEIGHT_PORTS))

    @property
    def reset(self) -> str:
        """The name of the top level's reset."""
        return "rst_n" if self.port_style.reset_low else "rst"

    @cached_property
    def ways_back(self) -> list[Stream]:
        """The streams that a state takes from a later stage."""
        made, back = set[str](), []
        for stage in self.stages:
            back += [self.streams[name] for name in stage.inputs.values() if name not in made]
            made.update(stage.outputs.values())
        return back

    @property
    def axis_signals(self) -> tuple[str, ...]:
        user = ("tuser",) if self.port_style.framing == "video" else ()
        return ("tdata", "tkeep", "tlast", *user, "tvalid", "tready")

    @property
    def multipliers(self) -> int:
        return sum(stage.multipliers for stage in self.stages)

    @property
    def adders(self) -> int:
        """Those of unrolled layers."""
        return sum(stage.adders for stage in self.stages)

    @property
    def macs_executed(self) -> int:
        return sum(stage.macs for stage in self.stages)

    @property
    def area(self) -> Area:
        return sum((stage.area for stage in self.stages), Area())
