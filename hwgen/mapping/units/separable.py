"""Pointwise and depthwise convolutions on small maps, which take turns on two arrays.

Each depthwise layer waits for a row of the layer before, so a lone frame leaves the late layers of
a network idle most of the time. Shared arrays work on whichever layer has its inputs.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from hwgen.gateware.arrays import MultiplyArray
from hwgen.gateware.layer import Yield
from hwgen.gateware.scan import Coordinate, Scan
from hwgen.gateware.separable import ROLES, SeparableSpec
from hwgen.gateware.window import WindowSpec, ring_depth
from hwgen.gateware.worker import address_bits
from hwgen.integer.program import Program
from hwgen.mapping.arrays import array_price, cheapest_array, mixed_arrays
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.layout import Layout
from hwgen.mapping.places import window_places
from hwgen.mapping.plan import Choice, Plan, Timetable, Unit, shape_of
from hwgen.mapping.units.conv import ConvUnit
from hwgen.mapping.units.joint_rescale import JointRescale, conv_of, may_end_chain, rescale_form
from hwgen.mapping.units.weights import Extent
from hwgen.mapping.units.workload import Jobs, Workload
from hwgen.mapping.wavefront import Order, Pace, Wavefront
from hwgen.support.wording import counted

_FEWEST_LAYERS = 5
_MOST_PIXELS = 256
"""A larger map keeps its layer busy, and would need a long list of jobs."""

_MOST_TAPS = 25
_MOST_LANES = 8
_MOST_BEATS = 8
"""In a word of inputs, or a fold of outputs."""

_MOST_IMBALANCE = 2.2
_LANE_CELLS, _SUM_CELLS = 900, 60


class SeparableUnit(Unit):
    """Folded over the inputs and outputs of the pointwise layers, and over `lanes`.

    Those are the results that each worker gives per cycle, and so the channels of a depthwise step.
    """

    kind = "shared conv"

    def __init__(self, program: Program, layers: Sequence[Unit]) -> None:
        super().__init__(program, [step for layer in layers for step in layer.steps])
        self.take_turns(layers)
        self._turns, self._ports, rows = zip(*map(_in_store, layers), strict=True)
        self._rows = rows[1:]
        self._wavefront = Wavefront(self._ports)
        pointwise, depthwise = JointRescale(layers[::2]), JointRescale(layers[1::2])
        self._loads = (
            Workload(
                layers[::2], pointwise, depthwise.results, [0, *depthwise.moves], pointwise=True
            ),
            Workload(
                layers[1::2], depthwise, pointwise.results, pointwise.moves[:-1], pointwise=False
            ),
        )
        self._kernel = conv_of(layers[1]).kernel
        self._macs = sum(
            len(reads) * conv_of(layer).weights.size
            for reads, layer in zip(self._ports, layers, strict=True)
        )
        self._order = cache(self._ordered)

    def choices(self) -> list[Choice]:
        """Only those that are faster than all smaller ones, and keep both workers fairly busy."""
        found, taps = [], self._kernel[0] * self._kernel[1]
        shapes = sorted(
            itertools.product(range(1, _MOST_BEATS + 1), repeat=2), key=lambda n: (n[0] * n[1], n)
        )
        for lanes in range(1, _MOST_LANES + 1):
            fastest: dict[int, int] = {}
            for words, beats in shapes:
                folding = words * lanes, beats * lanes, lanes
                loads = zip(self._loads, self._folds(*folding), strict=True)
                pointwise, depthwise = (load.ticks(fold, lanes) for load, fold in loads)
                if pointwise >= min(
                    (t for n, t in fastest.items() if n < words * beats), default=np.inf
                ):
                    continue
                fastest.setdefault(words * beats, pointwise)
                if lanes == 1 or pointwise <= _MOST_IMBALANCE * depthwise:
                    products = folding[0] * folding[1] + taps * lanes
                    found.append(Choice(max(pointwise, depthwise), products, products, folding))
        return found

    def plan(self, choice: Choice, technology: Technology) -> Plan:
        return self._plan(choice, self._arrays(choice, technology), technology)

    def guess(self, choice: Choice, technology: Technology) -> float:
        _, outputs, lanes = choice.folding
        pointwise, depthwise = (
            array_price(a, technology) for a in self._arrays(choice, technology)
        )
        return pointwise + outputs * _SUM_CELLS + lanes * (depthwise + _LANE_CELLS)

    def mixed_plans(self, choice: Choice, technology: Technology) -> list[Plan]:
        inputs, outputs, _ = choice.folding
        mixes = mixed_arrays(self._loads[0].operands, inputs, outputs, technology)
        _, depthwise = self._arrays(choice, technology)
        return [self._plan(choice, [array, depthwise], technology) for array in mixes]

    def _folds(self, inputs: int, outputs: int, lanes: int) -> tuple[Extent, Extent]:
        return Extent(1, outputs, 1, 1, inputs), Extent(lanes, 1, *self._kernel, 1)

    def _arrays(self, choice: Choice, technology: Technology) -> list[MultiplyArray]:
        return [
            cheapest_array(load.operands, fold.terms, fold.outputs, technology)
            for load, fold in zip(self._loads, self._folds(*choice.folding), strict=True)
        ]

    def _ordered(self, paces: tuple[Pace, ...]) -> tuple[Order, list[Jobs]]:
        """Each layer's results have a ring of pixels in each row of the store that they go to."""
        order = self._wavefront.order(paces)
        depths, places = [np.zeros(1, int), np.zeros(self._kernel[0], int)], []
        for layer, rows in enumerate(self._rows):
            used, words = depths[1 - layer % 2], paces[layer + 1].steps
            places.append(np.zeros_like(rows))
            for row in range(len(used)):
                pixels = np.flatnonzero(rows == row)
                slots = self._wavefront.slots(order, paces, layer, pixels)
                places[-1][pixels] = used[row] + np.arange(len(pixels)) % max(slots, 1) * words
                used[row] += slots * words

        sizes = [int(used.max()) for used in depths]
        sources = [self._ports[0] * 0 - 1]
        sources += [np.append(p, -1)[r] for p, r in zip(places, self._ports[1:], strict=True)]
        targets = [
            place | 1 << address_bits(sizes[1 - layer % 2]) + rows
            for layer, (place, rows) in enumerate(zip(places, self._rows, strict=True))
        ]
        targets.append(np.full(len(self._ports[-1]), targets[0][0]))  # which go to no store
        return order, [
            Jobs(
                starts=order.starts[n::2],
                ticks=order.ticks,
                sources=sources[n::2],
                targets=targets[n::2],
                turns=self._turns[n::2],
                depth=sizes[n],
                target_bits=address_bits(sizes[1 - n]) + len(depths[1 - n]),
            )
            for n in (0, 1)
        ]

    def _plan(self, choice: Choice, arrays: list[MultiplyArray], technology: Technology) -> Plan:
        (inputs, outputs, lanes), source = choice.folding, self.inputs[0]
        teams = [
            load.team(fold, lanes, array, technology)
            for load, fold, array in zip(
                self._loads, self._folds(*choice.folding), arrays, strict=True
            )
        ]
        paces = tuple(teams[n % 2].paces[n // 2] for n in range(len(self._ports)))
        (order, lists), workers, roms = self._order(paces), [], []
        for role, team, jobs in zip(ROLES, teams, lists, strict=True):
            worker, own = team.worker(jobs, technology)
            workers.append(worker)
            roms += [replace(rom, port=f"{role}_{rom.port}") for rom in own]

        first, last, layout = paces[0], paces[-1], Layout(source.size, source.shape[2], inputs)
        loops = len(self._ports[0]), first.folds, first.steps
        window = WindowSpec(
            scan=Scan(layout.beats, loops, Coordinate((first.steps, 0, 1), (0,))),
            source=shape_of(source.range),
            result=self._loads[0].operands.source,
            lanes=inputs,
            depth=ring_depth(source.shape[1] * first.steps),
        )
        return Plan(
            summary=f"{self.shapes()}, {len(paces)} layers in turn, per cycle "
            f"{counted(outputs, 'output')}, {counted(inputs, 'input')} "
            f"and {counted(lanes, 'depthwise channel')}",
            inputs=(layout,),
            output=self.output_layout(lanes),
            bits=self.output.range.bits,
            head=SeparableSpec(window=window, pointwise=workers[0], depthwise=workers[1]),
            cores=(),
            roms=tuple(roms),
            firings=order.ticks,
            yields=Yield(folds=last.folds, beats=last.beats, last_beats=last.last_beats),
            timetable=Timetable(
                reads=first.steps_of(order.starts[0]).ravel(),
                yields=last.steps_of(order.starts[-1])[..., -1].ravel(),
            ),
            multipliers=choice.multipliers,
            macs=self._macs,
        )


def separable_link(chain: Sequence[Unit], unit: Unit) -> bool:
    """Whether `unit` can follow the layers of `chain`, or begin one."""
    if type(unit) is not ConvUnit or unit.one_vector:
        return False
    conv, (height, width, channels) = conv_of(unit), unit.inputs[0].shape
    pixels = unit.output.shape[0] * unit.output.shape[1]
    if max(height * width, pixels) > _MOST_PIXELS:
        return False
    if chain and chain[-1].output.shape != unit.inputs[0].shape:
        return False
    for alike in chain[-2:-1]:
        if (rescale_form(alike), conv_of(alike).kernel) != (rescale_form(unit), conv.kernel):
            return False
    reads = _pixels_read(unit)
    if len(chain) % 2 == 0:
        return conv.groups == 1 and np.array_equal(reads, np.arange(height * width)[:, None])
    # A pixel that reads only padding would be made for a frame that may never come.
    depthwise = conv.groups == channels == len(conv.weights)
    return depthwise and reads.shape[1] <= _MOST_TAPS and reads.max(axis=1).min() >= 0


def separable_part(chain: Sequence[Unit]) -> Sequence[Unit]:
    """As much of `chain` as can be one unit."""
    while chain and not (len(chain) % 2 and may_end_chain(chain[-1])):
        chain = chain[:-1]
    return chain if len(chain) >= _FEWEST_LAYERS else ()


def _pixels_read(layer: Unit) -> np.ndarray:
    """As (output pixels, kernel positions), with -1 for padding."""
    return window_places(conv_of(layer), (*layer.inputs[0].shape[:2], 1), layer.output.shape)[
        ..., 0
    ]


def _in_store(layer: Unit) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows of a map go to the rows of a store in turn, so a window takes one from each.

    Gives by how many rows each window is turned, the pixel that it then reads at each tap, and the
    store's row of each input pixel.
    """
    conv, (height, width, _) = conv_of(layer), layer.inputs[0].shape
    count, reads = conv.kernel[0], _pixels_read(layer).reshape(-1, *conv.kernel)
    rows = np.arange(height * width) // width // conv.dilation[0] % count
    turns = np.where(reads >= 0, (rows[reads] - np.arange(count)[:, None]) % count, 0).max((1, 2))
    turned = reads[np.arange(len(reads))[:, None], (np.arange(count) - turns[:, None]) % count]
    return turns, turned.reshape(len(reads), -1), rows
