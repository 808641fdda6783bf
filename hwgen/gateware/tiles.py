"""The cores before and after the multipliers of a layer that works in Winograd tiles."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from amaranth import Cat, Module, Mux, Shape, Signal, Value, signed
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.component import FlowCore
from hwgen.gateware.cost import Cost, adder_cost
from hwgen.gateware.loops import nested_loops
from hwgen.gateware.memory import buffer_memory
from hwgen.gateware.registers import named, pulse_chain, register
from hwgen.gateware.rom import Field, Rom, RomPort, read_in_order, unpack_word, word_layout
from hwgen.gateware.streams import LEAD, limits, shape_for

Network = Sequence[Sequence[Sequence[tuple[int, int]]]]
"""Levels of nodes. A node adds one or two (place in the level before, factor). A factor is a power
of two, and only the second can be negative."""


class _Node(NamedTuple):
    addends: Sequence[tuple[int, int]]
    shape: Shape


@dataclass(frozen=True, kw_only=True)
class TransformSpec:
    """Lanes are (rows, places, channels). The `network` combines the `places` of each row and
    channel into those of its last level, modulo `2**most_bits`."""

    source: Shape
    rows: int = 1
    places: int
    channels: int
    network: Network
    most_bits: int = 64

    @property
    def latency(self) -> int:
        return len(self.network)

    @cached_property
    def levels(self) -> list[list[_Node]]:
        network = tuple(tuple(map(tuple, level)) for level in self.network)
        return _levels(network, self.places, self.source, self.most_bits)

    @property
    def result(self) -> Shape:
        ends = [end for node in self.levels[-1] for end in limits(node.shape)]
        return shape_for(min(ends), max(ends))

    def cost(self) -> Cost:
        nodes = [node for level in self.levels for node in level]
        adders = (adder_cost(node.shape.width) for node in nodes if len(node.addends) > 1)
        registers = Cost(flip_flops=sum(node.shape.width for node in nodes))
        return sum(adders, registers) * (self.rows * self.channels)

    def build(self) -> "Transform":
        return Transform(self)


@lru_cache(maxsize=256)
def _levels(network: Network, places: int, source: Shape, most_bits: int) -> list[list[_Node]]:
    forms, found = np.eye(places, dtype=np.int64), []
    for level in network:
        forms = np.array([sum(forms[n] * factor for n, factor in node) for node in level])
        ends = np.multiply.outer(limits(source), forms.astype(object))
        shapes = map(shape_for, ends.min(axis=0).sum(axis=1), ends.max(axis=0).sum(axis=1))
        wrapped = (shape if shape.width <= most_bits else signed(most_bits) for shape in shapes)
        found.append(list(map(_Node, level, wrapped)))
    return found


class Transform(FlowCore):
    """Combine neighbouring pixels, or their products, by shifts and additions.

    Takes and gives one beat per cycle. Latency: a cycle for each level of the network.
    """

    def __init__(self, spec: TransformSpec) -> None:
        self._spec = spec
        sets = spec.rows * spec.channels
        result = ArrayLayout(spec.result, sets * len(spec.network[-1]))
        super().__init__(ArrayLayout(spec.source, sets * spec.places), result)

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        m.d.comb += self.o.start.eq(pulse_chain(m, self.i.start, spec.latency, "start")[-1])
        given, results = list(self.i.payload), []
        for row, lanes in enumerate(np.arange(len(given)).reshape(spec.rows, spec.places, -1)):
            by_channel = [
                self._network(m, [given[lane] for lane in own], f"row{row}_channel{channel}")
                for channel, own in enumerate(lanes.T)
            ]
            results += [value for place in zip(*by_channel, strict=True) for value in place]
        m.d.comb += self.o.payload.eq(Cat(results))
        return m

    def _network(self, m: Module, values: list[Value], name: str) -> list[Value]:
        for depth, level in enumerate(self._spec.levels):
            before, values = values, []
            for place, (addends, shape) in enumerate(level):
                total, *other = (before[n].shift_left(abs(f).bit_length() - 1) for n, f in addends)
                if other:
                    total = total - other[0] if addends[1][1] < 0 else total + other[0]
                values.append(register(m, total, f"{name}_{depth}_{place}", shape=shape))
        return [named(m, value, f"{name}_result", self._spec.result) for value in values]


@dataclass(frozen=True, kw_only=True)
class UntileSpec:
    """A tile comes as (`beats`, `pixels`) beats of `lanes` channels, and leaves as (`pixels`,
    `used_beats`), `pace` cycles apart. The last of every `tiles` has only `last_pixels`.

    A value plus its `offset` is `2**shift` times a sum, or with `thirds`, `-3 * 2**shift` times,
    modulo the width of `source`. The sums of the first of the `beats` are a baseline: they are
    taken from all others, and do not leave. A tile ends `lag` cycles after its last fold began.
    """

    source: Shape
    lanes: int
    beats: int
    used_beats: int
    pixels: int
    tiles: int
    last_pixels: int
    offset: Field
    shift: int
    thirds: bool
    lag: int
    pace: int = 1
    style: str = "auto"

    @property
    def result(self) -> Shape:
        return signed(self.source.width - self.shift)

    @property
    def doublings(self) -> list[int]:
        """Modulo a power of two, -1/3 is (1 + 2**2) * (1 + 2**4) * (1 + 2**8)..."""
        return [2 << n for n in range(8) if self.thirds and 2 << n < self.result.width]

    @property
    def words(self) -> int:
        """Room for two tiles: one arrives while the other leaves."""
        return 2 << (self.pixels - 1).bit_length() + (self.beats - 2).bit_length()

    @property
    def latency(self) -> int:
        return self.lag + LEAD + 3 + len(self.doublings)

    def cost(self) -> Cost:
        """Without the memory and the counters."""
        bits = self.result.width
        adders = [self.source.width] * bool(self.offset.magnitude)
        adders += [bits - shift for shift in (0, *self.doublings)]
        registers = Cost(bits, bits * (3 + len(self.doublings) + self.pixels))
        return sum(map(adder_cost, adders), registers) * self.lanes

    def build(self) -> "Untile":
        return Untile(self)


class Untile(FlowCore):
    """Divide a tile's sums by its scale, take off the baseline, and give them pixel by pixel.

    Latency, from the first beat of a tile's last fold to its first result: the rest of that fold,
    the adders and the memory. A tile must have left when the next one ends.
    """

    offsets: Rom  # the offset of each lane, if they differ

    def __init__(self, spec: UntileSpec) -> None:
        self._spec, word = spec, word_layout({"offset": spec.offset}, spec.lanes)
        roms = {"offsets": RomPort(words=spec.beats * spec.pixels, shape=word)} if word.size else {}
        source, result = ArrayLayout(spec.source, spec.lanes), ArrayLayout(spec.result, spec.lanes)
        super().__init__(source, result, **roms)

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        m.submodules.store = store = buffer_memory(
            width=spec.lanes * spec.result.width, words=spec.words, style=spec.style
        )
        write, read = store.write_port(), store.read_port()
        due = pulse_chain(m, self.i.start, LEAD + 1 + len(spec.doublings), "start")[-1]
        last_beat, last_pixel = nested_loops(m, [spec.beats, spec.pixels], due, "arriving")
        first_beat = Signal(init=1)
        with m.If(due & last_pixel):
            m.d.sync += first_beat.eq(last_beat)
        keeping = named(m, due & ~first_beat, "keeping")
        whole = named(m, due & last_beat & last_pixel, "whole")
        pixel = self._index(m, spec.pixels, due, last_pixel, "write_pixel")
        beat = self._index(m, spec.beats - 1, keeping & last_pixel, last_beat, "write_beat")
        place = Cat(beat, pixel, self._index(m, 2, whole, 0, "write_half"))

        results = []
        for lane, total in enumerate(self._divided(m)):
            # Each pixel's baseline comes round again with its next channels.
            ring = Signal(ArrayLayout(spec.result, spec.pixels), reset_less=True)
            with m.If(due):
                entering = named(m, Mux(first_beat, total, ring[0]), "entering", spec.result)
                m.d.sync += ring.eq(Cat(ring[1:], entering))
            results.append(register(m, total - ring[0], f"lane{lane}_net", shape=spec.result))
        m.d.comb += [
            write.addr.eq(register(m, place, "place")),
            write.data.eq(Cat(results)),
            write.en.eq(pulse_chain(m, keeping, 1, "keeping")[-1]),
            read.addr.eq(self._read_address(m, pulse_chain(m, whole, 1, "whole")[-1])),
            self.o.payload.eq(register(m, read.data, "stored")),
        ]
        return m

    def _divided(self, m: Module) -> list[Value]:
        spec, word, results = self._spec, None, []
        if spec.offset.width:
            read_in_order(m, self.offsets, self.i.start, spec.beats * spec.pixels)
            word = self.offsets.data
        offsets = unpack_word(word, {"offset": spec.offset}, spec.lanes)
        for lane, (value, (offset,)) in enumerate(zip(self.i.payload, offsets, strict=True)):
            total = (value + offset).shift_right(spec.shift)
            total = register(m, total, f"lane{lane}", shape=spec.result)
            for shift in spec.doublings:
                total = Cat(total[:shift], total[shift:] + total[:-shift])
                total = register(m, total, f"lane{lane}_by{shift}", shape=spec.result)
            results.append(total)
        return results

    def _read_address(self, m: Module, whole: Value) -> Value:
        """Also drives `o.start`, from the cycle after a tile is `whole`."""
        spec, start = self._spec, self.o.start
        tiles = spec.tiles if spec.last_pixels < spec.pixels else 1
        last_beat = nested_loops(m, [spec.used_beats], start, "leaving")[0]
        last_pixel, ends = Signal(), Signal()
        (last_tile,) = nested_loops(m, [tiles], ends, "tile")
        beat = self._index(m, spec.beats - 1, start, last_beat, "read_beat")
        pixel = self._index(m, spec.pixels, start & last_beat, last_pixel, "read_pixel")
        busy = Signal()
        (waited,) = nested_loops(m, [spec.pace], busy & ~ends, "wait")
        m.d.comb += [
            last_pixel.eq(pixel == Mux(last_tile, spec.last_pixels - 1, spec.pixels - 1)),
            ends.eq(start & last_beat & last_pixel),
        ]
        m.d.sync += [busy.eq(whole | (busy & ~ends)), start.eq(whole | (busy & ~ends & waited))]
        return Cat(beat, pixel, self._index(m, 2, ends, 0, "read_half"))

    @staticmethod
    def _index(m: Module, count: int, step: Value, last: Value | int, name: str) -> Value:
        if count == 1:
            return Cat()
        index = Signal(range(count), name=name)
        with m.If(step):
            m.d.sync += index.eq(Mux(last, 0, index + 1))
        return index
