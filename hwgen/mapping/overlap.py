"""How far layers overlap in a lone frame, for many ways to build each of them at once.

This is the recurrence of `timing`, by value instead of by beat, so that the figures of one layer
hold whatever its neighbours are. It leaves out converters, and is only a guide for the search.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from hwgen.gateware.layer import layer_latency
from hwgen.gateware.scan import Scan, first_uses
from hwgen.gateware.window import ARRIVAL_TO_READ, WindowSpec
from hwgen.integer.primitives import Recall
from hwgen.integer.program import Port, Program
from hwgen.mapping.layout import Layout, ceil_div
from hwgen.mapping.parts import layer_behaviour, yielded
from hwgen.mapping.plan import Plan, Unit
from hwgen.mapping.ports import PortStyle

_MOST_POINTS = 2048
"""Of a larger tensor, only so many evenly spaced values are timed."""

Point = tuple[Hashable, int]
"""A stream, and the place of one of its timed values."""

Shares = Mapping[Unit, np.ndarray]
"""For each layer, a weight for each of its plans. They add up to 1."""


@dataclass(frozen=True)
class _Pace:
    """Without waits, input a is read at `reads[a]`, and output b, which needs the first
    `needs[b]` inputs, is offered at `offers[b]`."""

    reads: np.ndarray
    offers: np.ndarray
    needs: np.ndarray


class _Hop:
    """The way from one stream to another through a layer, with a `_Pace` for each of its plans.

    `edges` are the pairs of an input and an output that have been on a critical path.
    """

    def __init__(self, unit: Unit, source: Hashable, target: Hashable) -> None:
        self.unit, self.source, self.target = unit, source, target
        self.paces: list[_Pace] = []
        self.edges: dict[tuple[int, int], None] = {}

    def add(self, pace: _Pace) -> None:
        if not self.paces:
            for output in 0, len(pace.offers) - 1:
                self.edges |= dict.fromkeys([(0, output), (int(pace.needs[output]) - 1, output)])
        self.paces.append(pace)

    def cycles(
        self, plans: Sequence[int], edges: Sequence[tuple[int, int]], times: np.ndarray
    ) -> np.ndarray:
        """For each plan and edge, where the inputs arrive at about these `times`."""
        inputs, outputs = np.array(edges).T
        paces = [self.paces[n] for n in plans]
        # A plan that does not wait for this input waits for an earlier one.
        awaited = np.minimum(inputs, np.array([pace.needs[outputs] for pace in paces]) - 1)
        spent = [p.offers[outputs] - p.reads[a] for p, a in zip(paces, awaited, strict=True)]
        return np.array(spent) - (times[inputs] - times[awaited])

    def blend(self, shares: np.ndarray) -> _Pace:
        used = [(shares[n], self.paces[n]) for n in (shares > 1e-6).nonzero()[0]]
        if len(used) == 1:
            return used[0][1]
        return _Pace(
            np.sum([share * pace.reads for share, pace in used], axis=0),
            np.sum([share * pace.offers for share, pace in used], axis=0),
            self.paces[int(shares.argmax())].needs,
        )


@dataclass(frozen=True)
class Waits:
    """With plan p of `unit`, `ends[n]` comes at least `cycles[p, n]` after `starts[n]`."""

    unit: Unit
    starts: list[Point]
    ends: list[Point]
    cycles: np.ndarray


class Overlap:
    """`sent` has the times of the design's inputs. Each of `exits` is a point, a factor and some
    cycles: the frame ends no sooner than the point's time times the one, plus the other."""

    def __init__(
        self, program: Program, units: Sequence[Unit], carriers: Mapping[str, str], style: PortStyle
    ) -> None:
        def beats_at(port: Port) -> np.ndarray:
            size = program.values[port.value].size
            return _beats(style.layout(program, port, Layout(size, size, size)))

        self.sent: dict[Hashable, np.ndarray] = {p.value: beats_at(p) for p in program.inputs}
        self.exits: list[tuple[Point, int, int]] = []
        for port in program.outputs:
            stream, beats = carriers[port.value], beats_at(port)
            self.exits += [((stream, 0), 1, int(beats[-1])), ((stream, len(beats) - 1), 1, 0)]
        # Each step of a loop takes about as long as the first.
        for step in program.steps:
            if isinstance(step, Recall) and step.steps > 1:
                places = min(program.values[step.feedback].size, _MOST_POINTS)
                first = carriers[step.feedback], max(places // step.steps - 1, 0)
                self.exits.append((first, step.steps, 0))
        # A layer takes a beat per cycle, and then works on it: two hops for each input.
        self._hops = {
            unit: [
                hop
                for index, value in enumerate(unit.inputs)
                for hop in (
                    _Hop(unit, carriers[value.name], (unit, index)),
                    _Hop(unit, (unit, index), unit.output.name),
                )
            ]
            for unit in units
        }
        self._known: dict[Hashable, list[_Pace]] = {}
        self._path: list[tuple[_Hop, tuple[int, int]]] = []
        self._laps = 1
        self._times = dict(self.sent)
        self._ways: dict[Hashable, list[tuple[_Hop, _Pace, np.ndarray]]] = {}
        self._traced: dict[Unit, np.ndarray] = {}

    def add(self, unit: Unit, folding: Hashable, plan: Plan) -> None:
        """One more plan. Those of one `folding` differ mostly in the length of their pipelines."""
        key = unit, folding, plan.spacing, plan.pace, plan.yields
        if key not in self._known:
            self._known[key] = list(_paces(plan))
        pipeline = layer_latency(plan.head, plan.cores)
        for hop, pace in zip(self._hops[unit], self._known[key], strict=True):
            computes = hop.target == unit.output.name
            hop.add(_Pace(pace.reads, pace.offers + pipeline, pace.needs) if computes else pace)

    def trace(self, shares: Shares) -> float:
        """The latency of a blend of plans. Its critical path joins those that `waits` gives."""
        times, ways, changed = self._times, self._ways, False
        for unit, hops in self._hops.items():
            if not (changed := changed or shares[unit] is not self._traced.get(unit)):
                continue
            self._traced[unit] = shares[unit]
            ways |= {hop.target: [] for hop in hops}
            for hop in hops:
                pace, others = hop.blend(shares[unit]), ways[hop.target]
                delays = np.maximum.accumulate(times[hop.source] - pace.reads)
                offered = pace.offers + delays[pace.needs - 1]
                times[hop.target] = np.maximum(times[hop.target], offered) if others else offered
                others.append((hop, pace, offered))

        finishes = [times[stream][place] * n + rest for (stream, place), n, rest in self.exits]
        (stream, output), self._laps, _ = self.exits[int(np.argmax(finishes))]
        self._path = []
        while stream in ways:
            hop, pace, _ = max(ways[stream], key=lambda way: way[2][output])
            late = int((times[hop.source] - pace.reads)[: pace.needs[output]].argmax())
            hop.edges[late, output] = None
            self._path.append((hop, (late, output)))
            stream, output = hop.source, late
        return float(max(finishes))

    def critical_cycles(
        self, plans: Mapping[Unit, Sequence[int]], known: dict[Hashable, np.ndarray]
    ) -> np.ndarray:
        """What each of these plans, layer after layer, would add to the path traced last.

        `known` keeps the figures of each edge from one call with these plans to the next.
        """
        spent = {unit: np.zeros(len(own)) for unit, own in plans.items()}
        for hop, edge in self._path:
            if (hop, edge) not in known:
                known[hop, edge] = hop.cycles(plans[hop.unit], [edge], self._times[hop.source])
            spent[hop.unit] += known[hop, edge][:, 0]
        return np.concatenate(list(spent.values())) * self._laps

    def waits(self, plans: Mapping[Unit, Sequence[int]]) -> Iterator[Waits]:
        """Every known edge, for some of each layer's plans."""
        for unit, hops in self._hops.items():
            for hop in hops:
                yield Waits(
                    unit,
                    [(hop.source, start) for start, _ in hop.edges],
                    [(hop.target, end) for _, end in hop.edges],
                    hop.cycles(plans[unit], list(hop.edges), self._times[hop.source]),
                )


@lru_cache(maxsize=1024)
def _beats(layout: Layout) -> np.ndarray:
    """The beat of each timed value. The first and the last value are among them."""
    values = np.linspace(0, layout.size - 1, min(layout.size, _MOST_POINTS)).astype(np.int64)
    row, column = np.divmod(values, layout.row)
    return row * ceil_div(layout.row, layout.lanes) + column // layout.lanes


def _paces(plan: Plan) -> Iterator[_Pace]:
    if isinstance(plan.head, WindowSpec):  # following all its reads would take far longer
        cause, delay = yielded(plan)
        intakes = [(_timed_uses(plan.head.scan, plan.inputs[0]), ARRIVAL_TO_READ)]
    else:
        behaviour = layer_behaviour(plan, [""] * len(plan.inputs), "")
        cause, delay = behaviour.cause, behaviour.delay
        pairs = zip(plan.inputs, behaviour.intakes, strict=True)
        intakes = [(intake.first_use[_beats(layout)], intake.wait) for layout, intake in pairs]
    results = _beats(plan.output)
    causes = cause[results]
    offers = causes * plan.pace + (
        delay[results] - delay[0] if isinstance(delay, np.ndarray) else 0
    )
    for layout, (uses, wait) in zip(plan.inputs, intakes, strict=True):
        yield _arrival(layout)
        needs = np.maximum(np.searchsorted(uses, causes, "right"), 1)
        yield _Pace(uses * plan.pace - wait, offers, needs)


@lru_cache(maxsize=1024)
def _timed_uses(scan: Scan, layout: Layout) -> np.ndarray:
    return first_uses(scan, _beats(layout))


@lru_cache(maxsize=1024)
def _arrival(layout: Layout) -> _Pace:
    beats = _beats(layout)
    return _Pace(beats, beats, np.searchsorted(beats, beats, "right"))
