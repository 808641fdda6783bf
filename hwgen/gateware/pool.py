"""The sum or maximum over the kernel positions that arrive in one beat."""

from dataclasses import dataclass

from amaranth import Cat, Module, Mux, Shape, Value
from amaranth.lib.data import ArrayLayout

from hwgen.gateware.adder_tree import Term, adder_tree, tree_levels
from hwgen.gateware.component import FlowCore
from hwgen.gateware.registers import named, pulse_chain, register
from hwgen.gateware.streams import limits


def maximum(first: Value, second: Value) -> Value:
    """The sign of a difference ends its carry chain, while `>` takes more logic after it."""
    return Mux((second - first)[-1], first, second)


@dataclass(frozen=True, kw_only=True)
class PoolSpec:
    """Input lanes are (taps, lanes). Sums wrap around in `result`."""

    source: Shape
    result: Shape
    taps: int
    lanes: int
    largest: bool

    @property
    def latency(self) -> int:
        return tree_levels(self.taps)

    def build(self) -> "Pool":
        return Pool(self)


class Pool(FlowCore):
    """Reduce the taps of each lane to their sum or their maximum.

    Takes and gives one beat per cycle. Latency: one cycle per halving of the taps.
    """

    def __init__(self, spec: PoolSpec) -> None:
        self._spec = spec
        taps = ArrayLayout(spec.source, spec.taps * spec.lanes)
        super().__init__(taps, ArrayLayout(spec.result, spec.lanes))

    def elaborate(self, platform: object) -> Module:
        m, spec = Module(), self._spec
        values = list(self.i.payload)
        results = []
        for lane in range(spec.lanes):
            taps = values[lane :: spec.lanes]
            if spec.largest:
                result = _maximum_tree(m, taps, f"max{lane}")
            else:
                terms = [Term(*limits(spec.source), value=tap) for tap in taps]
                result = adder_tree(m, terms, f"sum{lane}").value
            results.append(named(m, result, f"result{lane}", spec.result))
        m.d.comb += [
            self.o.start.eq(pulse_chain(m, self.i.start, spec.latency, "start")[-1]),
            self.o.payload.eq(Cat(results)),
        ]
        return m


def _maximum_tree(m: Module, values: list[Value], name: str) -> Value:
    for level in range(tree_levels(len(values))):
        pairs = [values[first : first + 2] for first in range(0, len(values), 2)]
        values = [
            register(m, maximum(*pair) if len(pair) == 2 else pair[0], f"{name}_{level}_{index}")
            for index, pair in enumerate(pairs)
        ]
    return values[0]
