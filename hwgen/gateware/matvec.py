"""The multipliers of a convolution or a dense layer."""

import itertools
from dataclasses import dataclass

import numpy as np
from amaranth import Cat, Module, Mux, Signal, Value, signed
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.arrays import MultiplyArray
from hwgen.gateware.component import FlowCore
from hwgen.gateware.loops import ONE_PASS, Passes, nested_loops, repeating_counter, wrapping_counter
from hwgen.gateware.registers import delayed, named, own_register, pulse_chain, register
from hwgen.gateware.rom import RomPort

SCALE_PORT = "weights_scale"


@dataclass(frozen=True)
class ScaleOrder:
    """A word of block scales serves a `run` of weight words, or fewer at the end of a `period`.

    It has the same number of scales for each output. `places` says which of them each input takes.
    """

    period: int
    run: int
    places: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class MatVecSpec:
    """Input lanes are (pixels, taps, groups, inputs); output lanes are (pixels, groups, outputs).

    Each of the `words` weight words is (groups, outputs, taps, inputs), and serves all pixels. A
    depthwise layer has a group per channel. Each group of each pixel has an `array`, which takes
    the inputs of all taps. Sums are modulo `2**sum_bits`.

    Three options give signals a whole cycle to cross a layer that lies far apart. With `sharing`,
    every so many outputs have their own register for each value. With `near_weights`, the weights
    have a register too. With `slice_bits`, they are in several memories of that width, each between
    its own address and data registers.

    The words are used in turn, unless it is `directed`: then a beat's `order` names its word.
    With several `passes`, each has an equal part of the words, and uses it `repeats` times.
    """

    array: MultiplyArray
    pixels: int = 1
    taps: int = 1
    groups: int = 1
    words: int
    sum_bits: int
    sharing: int = 0
    near_weights: bool = False
    slice_bits: int = 0
    directed: bool = False
    passes: Passes = ONE_PASS
    repeats: int = 1

    pace = 1

    @property
    def weights(self) -> int:
        return self.groups * self.array.inputs * self.array.outputs

    @property
    def multipliers(self) -> int:
        return self.pixels * self.weights

    @property
    def values(self) -> int:
        return self.pixels * self.groups * self.array.inputs

    @property
    def sums(self) -> int:
        return self.pixels * self.groups * self.array.outputs

    @property
    def memories(self) -> dict[str, range]:
        """The bits of a weight word that each memory port gives."""
        bits = range(self.weights * self.array.stored_bits)
        if not self.slice_bits:
            return {"weights": bits} if bits else {}
        lows = bits[:: self.slice_bits]
        return {f"weights{n}": bits[low : low + self.slice_bits] for n, low in enumerate(lows)}

    @property
    def scales(self) -> ScaleOrder | None:
        return None

    @property
    def scale_count(self) -> int:
        """In a word of the blocks' scales."""
        return self.groups * self.array.outputs * len(set(self.scales.places)) if self.scales else 0

    @property
    def scale_words(self) -> int:
        order = self.scales
        return self.words // order.period * -(-order.period // order.run) if order else 0

    @property
    def travel(self) -> int:
        """The cycles that operands take to reach the multipliers."""
        return 2 if self.slice_bits else int(self.sharing > 0 or self.near_weights)

    @property
    def latency(self) -> int:
        return self.travel + self.array.latency

    def build(self) -> "MatVec":
        return MatVec(self)


@dataclass(frozen=True, kw_only=True)
class BlockMatVecSpec(MatVecSpec):
    """Its weights come in blocks, whose scales lie in a memory of their own."""

    scale_order: ScaleOrder

    @property
    def scales(self) -> ScaleOrder:
        return self.scale_order


class MatVec(FlowCore):
    """Multiply each beat by the next block of weights, and sum the products of each output.

    Takes and gives one beat per cycle. Latency: `travel`, and the array's.
    """

    def __init__(self, spec: MatVecSpec) -> None:
        self._spec = spec
        # Plain bits: a memory may end inside a weight, and a wire for each one slows emitting.
        roms = {
            port: RomPort(words=spec.words, shape=len(bits)) for port, bits in spec.memories.items()
        }
        if spec.scales:
            width = spec.scale_count * spec.array.scale_bits
            roms[SCALE_PORT] = RomPort(words=spec.scale_words, shape=width)
        values = ArrayLayout(spec.array.source, spec.values)
        order = spec.directed * max(1, (spec.words - 1).bit_length())
        super().__init__(values, ArrayLayout(signed(spec.sum_bits), spec.sums), order, **roms)

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        start = pulse_chain(m, self.i.start, spec.latency, "start")
        word = self._weight_word(m, start) if spec.memories else Cat()
        weights = list(ArrayLayout(spec.array.stored_bits, spec.weights)(word))
        if spec.scales:
            weights = list(map(Cat, weights, self._scales(m, start, spec.scales)))
        payload = delayed(m, self.i.payload, spec.travel - (spec.sharing > 0), "values")
        beat, inputs, outputs = list(payload), spec.array.inputs, spec.array.outputs
        lanes = np.arange(spec.values).reshape(spec.pixels, spec.taps, spec.groups, -1)

        sums: list[Value] = []
        for pixel, group in itertools.product(range(spec.pixels), range(spec.groups)):
            name = f"pixel{pixel}_" * (spec.pixels > 1) + f"group{group}_" * (spec.groups > 1)
            values = self._copies(m, [beat[lane] for lane in lanes[pixel, :, group].flat], name)
            firsts = range(group * outputs * inputs, (group + 1) * outputs * inputs, inputs)
            factors = [weights[first : first + inputs] for first in firsts]
            for total in spec.array.sums(m, values, factors, name):
                sums.append(named(m, total, f"sum{len(sums)}", signed(spec.sum_bits)))
        m.d.comb += [
            self.o.start.eq(start[-1]),
            self.o.payload.eq(Cat(sums)),
        ]
        return m

    def _weight_word(self, m: Module, start: list[Value]) -> Value:
        spec = self._spec
        ports = {name: getattr(self, name) for name in spec.memories}
        if not spec.slice_bits:
            (port,) = ports.values()
            m.d.comb += port.addr.eq(self._address(m, start, spec.travel - spec.near_weights))
            return register(m, port.data, "weights_near") if spec.near_weights else port.data
        address = self._address(m, start, 0)
        for name, port in ports.items():
            m.d.comb += port.addr.eq(own_register(m, address, f"{name}_address"))
        return Cat(register(m, port.data, f"{name}_near") for name, port in ports.items())

    def _address(self, m: Module, start: list[Value], lag: int) -> Value:
        spec = self._spec
        if spec.directed:
            return delayed(m, self.order, lag, "word")
        if spec.passes.count > 1:
            length = spec.words // spec.passes.count
            return repeating_counter(m, spec.passes, spec.repeats, length, start[lag])
        return wrapping_counter(m, spec.words, start[lag], "word")

    def _scales(self, m: Module, start: list[Value], order: ScaleOrder) -> list[Value]:
        """The scale of each weight of the word."""
        spec, port = self._spec, getattr(self, SCALE_PORT)
        near = bool(spec.slice_bits or spec.near_weights)
        asking = start[spec.travel - near]
        (ends,) = nested_loops(m, [order.period], asking, "scale_period")
        if order.run < order.period:
            used = Signal(range(order.run + 1), name="scale_uses")
            ends = named(m, ends | (used == order.run - 1), "scale_ends")
            with m.If(asking):
                m.d.sync += used.eq(Mux(ends, 0, used + 1))
        m.d.comb += port.addr.eq(wrapping_counter(m, spec.scale_words, asking & ends, "scale_word"))
        word = register(m, port.data, "scales_near") if near else port.data
        scales = list(ArrayLayout(spec.array.scale_bits, spec.scale_count)(word))
        firsts = range(0, len(scales), len(set(order.places)))
        return [scales[first + place] for first in firsts for place in order.places]

    def _copies(self, m: Module, values: list[Value], name: str) -> list[list[Value]]:
        """The values as each output reads them."""
        spec, rows, near = self._spec, [], values
        for output in range(spec.array.outputs):
            if spec.sharing and output % spec.sharing == 0:
                near = [
                    own_register(m, value, f"{name}product{output}_{place}_value")
                    for place, value in enumerate(values)
                ]
            rows.append(near)
        return rows
