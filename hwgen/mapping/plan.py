"""What a layer can be built as, and one way to build it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from amaranth import Shape

from hwgen.gateware.layer import Head, Yield, windows_of
from hwgen.gateware.loops import ONE_PASS, Passes
from hwgen.gateware.separable import SeparableSpec
from hwgen.gateware.streams import Core
from hwgen.gateware.window import WindowSpec, ring_depth
from hwgen.gateware.window_pair import WindowPairSpec
from hwgen.integer.primitives import Primitive
from hwgen.integer.program import Program, Value
from hwgen.integer.range import Range
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import ECP5, Technology
from hwgen.mapping.estimate import counter_area, estimate, queue_area
from hwgen.mapping.folding import Folding
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.unrolled.pipeline import Pipelined


def shape_of(values: Range) -> Shape:
    return Shape(values.bits, values.signed)


@cache
def useful_factors(size: int) -> list[int]:
    """The least lane count for each number of passes over `size`. Most do not divide it."""
    return sorted({ceil_div(size, passes) for passes in range(1, size + 1)})


@cache
def divisors(size: int) -> list[int]:
    return [factor for factor in useful_factors(size) if size % factor == 0]


@dataclass(frozen=True, eq=False)
class Choice:
    """A folding. `lanes` is how many values it works on per cycle, and so a guide to its size.

    Choices with another `order` go through the same work in another sequence. A `last_resort` is
    only taken where nothing else is fast enough. With `digit_bits`, its weights are serial adders.
    `beat_pixels` is how many pixels arrive at once, and `tile` how many a Winograd tile makes.
    It goes along each output row in `passes`.
    """

    cycles: int
    lanes: int
    multipliers: int
    folding: Any
    order: str = ""
    last_resort: bool = False
    digit_bits: int = 0
    beat_pixels: int = 1
    tile: int = 0
    passes: Passes = ONE_PASS


@dataclass(frozen=True, eq=False)
class RomPlan:
    """A ROM whose words are only computed, by `fill`, once its plan is chosen.

    A `loaded` one is a RAM, which the image fills.
    """

    port: str
    words: int
    width: int
    contents: str
    fill: Callable[[], tuple[int, ...]]
    loaded: bool = False

    def style_and_area(self, technology: Technology) -> tuple[str, Area]:
        if not self.loaded:
            return technology.rom(self.words, self.width)
        filling = counter_area(self.words, ceil_div(self.width, 8)) + Area(4, self.width + 12)
        if self.words == 1:
            return "logic", filling
        style, area = technology.ram(self.words, self.width)
        held = self.width * (style != "block" or not technology.ram_register)
        return style, area + filling + Area(0, held + self.words.bit_length())


@dataclass(frozen=True, eq=False)
class Timetable:
    """Of a head that does more than read its window: the firings of those reads, and those that
    yield beats."""

    reads: np.ndarray
    yields: np.ndarray


@dataclass(frozen=True, eq=False, kw_only=True)
class Plan:
    """The parameters of a `Layer`, except that buffer depths are guesses until it is timed.

    The head fires `firings` times per frame, at most every `pace` cycles. The beats that one firing
    yields come `spacing` cycles apart. `bits` is the width of an output lane.
    `technology` has the prices at which it was planned.
    `foldings` has, by layer, the factors with which a user would ask for it.

    An unrolled plan has the area of its circuit in `unrolled`. That is a guess, and it has no
    cores, until it is fused with its neighbours into a plan that has the `circuit`.
    """

    summary: str
    inputs: tuple[Layout, ...]
    output: Layout
    bits: int
    head: Head
    cores: tuple[Core, ...]
    roms: tuple[RomPlan, ...] = ()
    firings: int
    pace: int = 1
    yields: Yield = Yield()  # noqa: RUF009 (it is frozen)
    spacing: int = 1
    timetable: Timetable | None = None
    multipliers: int = 0
    macs: int = 0
    technology: Technology = ECP5
    unrolled: Area | None = None
    circuit: Pipelined | None = None
    foldings: Mapping[str, Folding] = field(default_factory=dict)

    @cached_property
    def rough_area(self) -> Area:
        return self.area(2 * self.yields.beats + 4)

    def rough_area_with(self, rings: Sequence[int]) -> Area:
        """`rough_area`, with room for so many beats in each of the windows."""
        area = self.rough_area
        for window, beats in zip(windows_of(self.head), rings, strict=False):
            if (depth := ring_depth(beats)) != window.depth:
                area += estimate(replace(window, depth=depth), self.technology)
                area += estimate(window, self.technology) * -1
        return area

    def area(self, queue_depth: int) -> Area:
        technology = self.technology
        parts = [estimate(spec, technology) for spec in (self.head, *self.cores)]
        parts += [rom.style_and_area(technology)[1] for rom in self.roms]
        parts.append(self.unrolled or Area())
        queue = queue_area(self.output.lanes * self.bits, queue_depth, technology)
        return sum(parts, queue + counter_area(self.yields.steps, self.pace))

    def with_loaded_fill(self) -> "Plan":
        """The plan with the value that its window pads with in a memory."""
        head = self.head
        if not isinstance(head, WindowSpec) or not head.scan.bounds or head.fill is None:
            return self
        bits = head.result.width
        word = (head.fill % (1 << bits),)
        fill = RomPlan("fill", 1, bits, "the value of padding", lambda: word, loaded=True)
        return replace(self, head=replace(head, fill=None), roms=(*self.roms, fill))

    def with_rings(self, beats: Sequence[int]) -> "Plan":
        """The plan with room for so many `beats` in each of its windows."""
        windows = []
        for window, needed in zip(windows_of(self.head), beats, strict=False):
            depth = ring_depth(needed)
            style, _ = self.technology.ram(depth, window.lanes * window.source.width)
            windows.append(replace(window, depth=depth, style=style))
        if isinstance(self.head, SeparableSpec):
            return replace(self, head=replace(self.head, window=windows[0]))
        if len(windows) > 1:
            return replace(self, head=WindowPairSpec(tuple(windows)))
        return replace(self, head=windows[0]) if windows else self


class Unit(ABC):
    """Steps of a program that become one stage."""

    kind: str

    def __init__(self, program: Program, steps: Sequence[Primitive]) -> None:
        self.steps = tuple(steps)
        self.members: Sequence[Unit] = (self,)
        self.layer = steps[0].name
        self.layers: Sequence[str] = (self.layer,)
        self.sources = tuple(dict.fromkeys(source for step in steps for source in step.sources))
        self.inputs: list[Value] = [program.values[name] for name in steps[0].inputs]
        self.output: Value = program.values[steps[-1].output]

    @abstractmethod
    def choices(self) -> list[Choice]:
        """Every folding worth considering."""

    @abstractmethod
    def plan(self, choice: Choice, technology: Technology) -> Plan:
        """The cheapest way to build `choice`."""

    def guess(self, choice: Choice, technology: Technology) -> float:
        """A price that ranks `choice` among those of its kind, found sooner than a plan."""
        return technology.prices.of(self.plan(choice, technology).rough_area)

    def mixed_plans(self, choice: Choice, technology: Technology) -> list[Plan]:
        """Ways with some products in DSP blocks and some in logic, for when blocks run out."""
        return []

    def take_turns(self, layers: Sequence["Unit"]) -> None:
        """Be named for `layers`, whose steps these are."""
        self.layers = tuple(layer.layer for layer in layers)
        self.layer = f"{self.layers[0]} to {self.layers[-1]}"
        self.sources = tuple(dict.fromkeys([*self.layers, *self.sources]))

    def output_layout(self, lanes: int) -> Layout:
        """The output in beats of `lanes`, with its last axis as the rows."""
        return Layout(self.output.size, self.output.shape[-1], lanes)

    def shapes(self) -> str:
        inputs = ", ".join("x".join(map(str, value.shape)) for value in self.inputs)
        return f"{inputs} -> {'x'.join(map(str, self.output.shape))}"
