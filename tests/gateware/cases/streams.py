"""Components that move beats without changing their values."""

import math

import numpy as np
from amaranth import signed, unsigned

from hwgen.gateware.axis import AxisInput, AxisOutput
from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.fifo import Fifo
from hwgen.gateware.fork import Fork
from hwgen.gateware.join import JoinSpec
from hwgen.gateware.width_converter import WidthConverter
from tests.gateware.case import Case, Partly, beats, cut, draw, layer_case, pack


def copies(outputs, width=11, size=13):
    def frame(rng):
        values = rng.integers(0, 2**width, size).tolist()
        return {"i0": values}, {f"o{index}": values for index in range(outputs)}

    return frame


def fifo(depth):
    return Case(
        blueprint=Blueprint(Fifo, width=11, depth=depth),
        frame=copies(1),
        latency=2,
        interval=13 if depth >= 3 else None,
        capacity=depth,
    )


def fork(branches):
    blueprint = Blueprint(Fork, width=11, branches=branches)
    return Case(blueprint=blueprint, frame=copies(branches), latency=0, interval=13)


def converter(row, source, result, *, cycles_per_row, rows=2, bits=5):
    def frame(rng):
        padded = rng.integers(0, 2**bits, (rows, math.ceil(row / source) * source))
        outputs = [
            Partly(pack(lanes, bits), len(lanes) * bits)
            for values in padded
            for lanes in cut(values[:row], result)
        ]
        return {"i0": beats(padded.reshape(-1, source), bits)}, {"o0": outputs}

    return Case(
        blueprint=Blueprint(WidthConverter, bits=bits, row=row, source=source, result=result),
        frame=frame,
        latency=math.ceil(min(row, result) / source),
        interval=rows * cycles_per_row,
    )


def axis_beat(lanes, lane_bits, *, used, last):
    """tdata, tkeep and tlast, as the bench joins them."""
    data_bits = len(lanes) * lane_bits
    keep = 2 ** (used * lane_bits // 8) - 1
    return pack(lanes, lane_bits) | keep << data_bits | last << data_bits + data_bits // 8


def axis_input(lanes, lane_bits, bits, depth, size=7):
    def frame(rng):
        values = rng.integers(0, 2**lane_bits, (size, lanes))
        inputs = [
            axis_beat(beat, lane_bits, used=lanes, last=index == size - 1)
            for index, beat in enumerate(values)
        ]
        return {"axis": inputs}, {"o0": beats(values, bits)}

    blueprint = Blueprint(
        AxisInput, row=size * lanes, lanes=lanes, lane_bits=lane_bits, bits=bits, depth=depth
    )
    return Case(blueprint=blueprint, frame=frame, latency=2, interval=size, capacity=depth)


def axis_output(size, lanes, lane_bits, source):
    count = math.ceil(size / lanes)

    def frame(rng):
        values = draw(rng, source, (count, lanes))
        used = np.arange(count * lanes).reshape(count, lanes) < size
        outputs = [
            axis_beat(beat, lane_bits, used=int(used[index].sum()), last=index == count - 1)
            for index, beat in enumerate(values * used)
        ]
        return {"i0": beats(values, source.width)}, {"axis": outputs}

    blueprint = Blueprint(AxisOutput, row=size, lanes=lanes, lane_bits=lane_bits, source=source)
    return Case(blueprint=blueprint, frame=frame, latency=0, interval=count)


def join(widths, repeats, pace=1, depth=None):
    firings = 2 * math.lcm(*repeats, 3)

    def frame(rng):
        inputs, joined = {}, np.zeros(firings, int)
        for index, (width, uses) in enumerate(zip(widths, repeats, strict=True)):
            values = rng.integers(0, 2**width, firings // uses)
            inputs[f"i{index}"] = values.tolist()
            joined += np.repeat(values, uses) << sum(widths[:index])
        return inputs, {"o0": joined.tolist()}

    return layer_case(
        JoinSpec(widths=widths, repeats=repeats),
        delay=0,
        wait=1 - min(repeats),  # a beat is taken at its last use
        pace=pace,
        depth=depth,
        frame=frame,
        interval=None if depth else firings * pace,
    )


CASES = {
    **{f"fifo_{depth}": fifo(depth) for depth in (1, 2, 3, 4, 5, 6, 9, 17)},
    **{f"fork_{branches}": fork(branches) for branches in (0, 1, 2, 3)},
    "converter_widens": converter(11, 1, 4, cycles_per_row=11),
    "converter_narrows": converter(11, 4, 1, cycles_per_row=11),
    "converter_3_to_5": converter(37, 3, 5, cycles_per_row=13, rows=1),
    "converter_5_to_3": converter(49, 5, 3, cycles_per_row=17, rows=1),
    "converter_whole_periods": converter(12, 2, 3, cycles_per_row=6),
    "converter_one_period_and_rest": converter(17, 6, 4, cycles_per_row=5),
    "converter_two_beats_from_the_last": converter(6, 3, 5, cycles_per_row=3),
    "converter_short_row": converter(2, 3, 7, cycles_per_row=1, rows=5),
    "converter_same_lanes": converter(7, 3, 3, cycles_per_row=3),
    "axis_input_bytes": axis_input(1, 8, 8, depth=3),
    "axis_input_narrower": axis_input(3, 16, 11, depth=6),
    "axis_output_signed_tail": axis_output(10, 3, 16, signed(11)),
    "axis_output_unsigned_even": axis_output(10, 2, 8, unsigned(5)),
    "axis_output_one_beat": axis_output(3, 4, 8, signed(8)),
    "join_one": join((9,), (1,)),
    "join_repeats": join((5, 3, 7), (1, 3, 2)),
    "join_all_repeat": join((4, 6), (5, 2)),
    "join_pace_2": join((5, 3), (1, 1), pace=2),
    "join_pace_5": join((5, 3), (1, 2), pace=5),
    "join_least_queue": join((5, 3), (1, 2), depth=1),
}
