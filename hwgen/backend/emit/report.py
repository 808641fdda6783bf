"""The sections of report.json. Defaults stand for keys that older versions did not write."""

from typing import Any

from pydantic import BaseModel, Field, TypeAdapter

from hwgen.gateware.engine.spec import CodedEngineSpec, EngineSpec, FormatEngineSpec
from hwgen.graph.quantization_record import QuantizationRecord
from hwgen.mapping.goal import Goal

GOAL = TypeAdapter(Goal)


class Resources(BaseModel):
    logic_cells: int
    flip_flops: int
    dsp: int
    bram: int


class Port(BaseModel):
    name: str
    prefix: str
    shape: list[int]
    axes: list[int] | None
    beats: int
    lines: int
    lanes: int
    lane_bits: int
    signed: bool
    scale: Any
    zero_point: Any
    scale_axis: int | None = None


class Stage(BaseModel):
    name: str
    layer: str
    sources: list[str]
    kind: str
    summary: str
    transports: bool
    instance: str
    module: str
    memories: list[str]
    multipliers: int
    adders: int = 0
    macs: int
    cycles: int
    queue_depth: int | None = None
    estimate: Resources

    @property
    def relays(self) -> bool:
        """Whether it only hands a stream on from one stage to others."""
        return self.kind in ("fork", "fifo", "converter")


class Layer(BaseModel):
    name: str
    stages: list[str]
    multipliers: int
    adders: int = 0
    macs: int
    cycles: int
    estimate: Resources


class EngineLayer(BaseModel):
    name: str
    action: str
    macs: int
    cycles: int
    waiting_cycles: int
    limit: str


class Engine(BaseModel):
    """`spec` and the two widths are what `reload` builds on."""

    automatic: bool
    image: str
    external: bool
    memory: str = "axi"
    image_bytes: int
    image_sha256: str
    spec: FormatEngineSpec | CodedEngineSpec | EngineSpec
    input_width: int | None
    output_width: int | None
    layers: list[EngineLayer]


class Image(BaseModel):
    """That of a loadable stream design. `goal` is what `reload` builds on."""

    file: str
    bytes: int
    sha256: str
    goal: dict[str, Any]


class Bus(BaseModel):
    kind: str
    data_bits: int
    top: str
    id: int


class Design(BaseModel):
    name: str
    top: str
    architecture: str = "stream"
    weight_memory_bits: int | None = None
    clock_mhz: int | float = Field(gt=0)
    multipliers: int
    adders: int = 0
    macs_executed: int
    interval_cycles: int = Field(gt=0)
    latency_cycles: int
    link_fps: float | None = None
    estimate: Resources
    reset: str
    framing: str
    inputs: list[Port]
    outputs: list[Port]
    layers: list[Layer] = Field(min_length=1)
    stages: list[Stage]
    engine: Engine | None = None
    image: Image | None = None
    bus: Bus | None = None

    @property
    def most_cycles(self) -> int:
        return max(layer.cycles for layer in self.layers)

    @property
    def bottlenecks(self) -> list[str]:
        """The slowest layers. There are none if all are equally fast."""
        slowest = [layer.name for layer in self.layers if layer.cycles == self.most_cycles]
        return slowest if len(slowest) < len(self.layers) else []


class Model(BaseModel):
    name: str
    file: str
    macs: int
    weights: int
    columns: list[str] = []
    classes: list[str] = []


class Board(BaseModel, extra="allow"):
    """Its other keys are for the folder's own scripts."""

    name: str
    family: str
    device: str
    vendor_tool: str | None = None
    resources: dict[str, int]


class Passage(BaseModel):
    stream: str
    first_cycle: int
    last_cycle: int


class Peak(BaseModel):
    held: int
    claimed: int


class Simulation(BaseModel):
    passed: bool
    failure: str | None
    samples: int
    stalls: float
    interval_cycles: float | None
    latency_cycles: int | None
    netlist: bool = False
    first_frame: list[Passage] = []
    queues: dict[str, Peak] = {}


class LayerResources(Resources):
    name: str


class Synthesis(Resources):
    family: str
    layers: list[LayerResources]
    wrapper: Resources
    fmax_mhz: float | None = None
    timing_met: bool | None = None
    hold_slack_ns: float = 0
    hold_pin: str = ""
    untimed: list[str] = []
    critical_path: dict[str, Any] | None = None
    note: str | None = None


class Report(BaseModel):
    """The folder's own scripts add `sim` and `synth`. Those hold more than is read back here."""

    model: Model
    design: Design
    board: Board | None = None
    quantization: QuantizationRecord | None = None
    sim: Simulation | None = None
    synth: Synthesis | None = None
