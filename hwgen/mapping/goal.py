"""What the user asks of a design."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hwgen.gateware.memory.store import StoreSpec
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import ECP5, Technology
from hwgen.mapping.folding import Folding as Folding
from hwgen.mapping.ports import PortStyle


@dataclass(frozen=True, kw_only=True)
class ImageMemory:
    """A board's memory for an engine's image. Read in order, a word of 64 bits takes `word_cycles`
    of the core on average. While the engine takes none, it reads `ahead_words`.

    The `first_words` take `first_cycles` instead. The `store` is its controller, which takes `area`
    beside the core.
    """

    word_cycles: float
    capacity_bytes: int
    ahead_words: int = 512
    first_words: int = 0
    first_cycles: float = 0
    store: StoreSpec | None = None
    area: Area | None = None


_WORD_PER_CYCLE = ImageMemory(word_cycles=1, capacity_bytes=1 << 32)


@dataclass(frozen=True, kw_only=True)
class Goal:
    """At most one of `multipliers`, `interval`, `fps`, `fastest` and `latency`, in seconds.

    `capacity` is what a board has left for the core, and the `max_` fields are the user's own
    limits. `foldings` are by layer name. A layer with one cycle per vector is unrolled if that
    fits, unless `unroll` says always or never; its adders may be `adder_depth` levels deeper than
    the least.
    """

    architecture: str = "auto"
    loadable: bool = False
    keep_units: bool = False
    multipliers: int | None = None
    interval: int | None = None
    fps: float | None = None
    latency: float | None = None
    fastest: bool = False
    clock_mhz: float = 100.0
    technology: Technology = ECP5
    capacity: Area | None = None
    image_memory: ImageMemory | None = None
    max_logic: int | None = None
    max_dsp: int | None = None
    max_bram: int | None = None
    unroll: bool | None = None
    adder_depth: int = 2
    ports: PortStyle = field(default_factory=PortStyle)
    foldings: Mapping[str, Folding] = field(default_factory=dict)

    @property
    def external_image(self) -> bool:
        """Whether an engine's image lies outside the core."""
        return self.capacity is None or self.image_memory is not None

    @property
    def memory(self) -> ImageMemory:
        """The one for which an engine is timed."""
        return self.image_memory or _WORD_PER_CYCLE
