"""Which layers can be unrolled, and a quick guess at what they then cost.

The search for adders is too slow for every folding that the mapper looks at, so it only runs for
those that reach a netlist.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hwgen.gateware.join import JoinSpec
from hwgen.gateware.layer import Head
from hwgen.integer.primitives import Conv, Primitive, Rescale, Table, Threshold
from hwgen.integer.program import Program, Value
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology
from hwgen.mapping.goal import Goal
from hwgen.mapping.layout import Layout
from hwgen.mapping.plan import Choice, Plan, Unit
from hwgen.mapping.units.conv import ConvUnit
from hwgen.mapping.units.sliding import Sweep, seen_range, sliding_head, wider_beats
from hwgen.mapping.unrolled.adders.digits import digit_counts
from hwgen.mapping.unrolled.eligibility import can_unroll

_WIDEST_FRAME = 4096
_MOST_FRAME_PRODUCTS = 100_000
"""The most values and products of a step that is spread out so that a frame takes one cycle."""

_ADDERS_PER_DIGIT = 0.52
_RESCALER_ADDERS = 8


@dataclass(frozen=True)
class Unrolling:
    """The folding of a layer that makes a pixel, or else a whole frame, in one cycle."""

    per_pixel: bool


def spreads_frames(goal: Goal) -> bool:
    """Whether the goal is a frame in every cycle."""
    return goal.interval == 1 or 2 * (goal.fps or 0) > goal.clock_mhz * 1e6


def choices_of(program: Program, units: Sequence[Unit], goal: Goal) -> dict[Unit, list[Choice]]:
    """Each unit's foldings, in which unrolling takes the place of a multiplier per weight.

    A goal that forbids unrolling keeps weights out of serial adders too.
    """
    found = {unit: unit.choices() for unit in units}
    if goal.unroll is False:
        return found
    for unit in units:
        if isinstance(unit, ConvUnit) and unit.is_free:
            found[unit] += unit.serial_choices()
        if isinstance(unit, ConvUnit) and unit.may_unroll and (conv := _conv(unit)):
            cycles = max(_pixels(unit.output), _pixels(unit.inputs[0]))
            if unrollable(program, unit, per_pixel=cycles > 1):
                products = int(np.count_nonzero(conv.weights))
                unrolled = [Choice(cycles, products, products, Unrolling(per_pixel=cycles > 1))]
                source = unit.inputs[0]
                if _pixels(unit.output) > 1:
                    sweep = _sweep(conv, source, 1)
                    unrolled += wider_beats(unrolled[0], conv, source, unit.output, sweep)
                least = unrolled[-1].cycles
                folded = [c for c in found[unit] if c.lanes < conv.weights.size or c.cycles < least]
                found[unit] = folded + unrolled

    # Spreading out a frame only pays if every layer then takes it in one cycle. It copies a
    # convolution for each pixel, which is left to those who ask for that speed.
    slow = [unit for unit in units if min(choice.cycles for choice in found[unit]) > 1]
    asked = spreads_frames(goal)
    if all((asked or not _conv(unit)) and _fits_one_beat(program, unit) for unit in slow):
        for unit in slow:
            products = _frame_products(unit)
            lanes = max(products, 1 + max(choice.lanes for choice in found[unit]))
            whole = Choice(1, lanes, products, Unrolling(per_pixel=False), last_resort=True)
            found[unit].append(whole)
    return found


def unrollable(program: Program, unit: Unit, *, per_pixel: bool) -> bool:
    return all(
        can_unroll(program, step, per_pixel=per_pixel, first=step is _conv(unit) is unit.steps[0])
        for step in own_steps(program, unit)
    )


def own_steps(program: Program, unit: Unit) -> list[Primitive]:
    """Without those that the unit added for its folded hardware."""
    return [step for step in unit.steps if step in program.steps]


def vector_layout(value: Value, vectors: int) -> Layout:
    return Layout(value.size, value.size // vectors, value.size // vectors)


def joined(inputs: Sequence[Value], vectors: int) -> tuple[Head, tuple[Layout, ...]]:
    """The head that takes a vector of each input per cycle, and their layouts."""
    layouts = tuple(vector_layout(value, vectors) for value in inputs)
    widths = tuple(value.size // vectors * value.range.bits for value in inputs)
    return JoinSpec(widths=widths, repeats=(1,) * len(inputs)), layouts


def sketch(program: Program, unit: Unit, choice: Choice, technology: Technology) -> Plan:
    """The plan of an unrolled layer, short of its circuit."""
    vectors = _pixels(unit.output) if choice.folding.per_pixel else 1
    head, layouts = joined(unit.inputs, vectors)
    if choice.folding.per_pixel and (conv := _conv(unit)):
        source = unit.inputs[0]
        seen = seen_range(conv, source, unit.output)
        sweep = _sweep(conv, source, choice.beat_pixels)
        fill = seen.nearest(conv.fill)
        head, layout, _ = sliding_head(conv, source, unit.output, sweep, fill)
        layouts = (layout,)
    steps, chain_ends = own_steps(program, unit), max(0, int(technology.adder_cells))
    cells = sum(_guessed_cells(program, step, vectors, chain_ends) for step in steps)
    return Plan(
        summary="",
        inputs=layouts,
        output=vector_layout(unit.output, vectors),
        bits=unit.output.range.bits,
        head=head,
        cores=(),
        firings=vectors,
        multipliers=choice.multipliers,
        macs=choice.multipliers * vectors,
        unrolled=Area(cells, cells / 2),
        foldings={unit.layer: unit.whole_pixel} if isinstance(unit, ConvUnit) else {},
    )


def _conv(unit: Unit) -> Conv | None:
    return next((step for step in unit.steps if isinstance(step, Conv)), None)


def _sweep(conv: Conv, source: Value, beat_pixels: int) -> Sweep:
    return Sweep(source.shape[2], blocks=1, folds=1, taps=conv.kernel, beat_pixels=beat_pixels)


def _pixels(value: Value) -> int:
    return value.size // value.shape[-1]


def _fits_one_beat(program: Program, unit: Unit) -> bool:
    widest = max(value.size for value in (*unit.inputs, unit.output))
    small = widest <= _WIDEST_FRAME and _frame_products(unit) <= _MOST_FRAME_PRODUCTS
    free = not isinstance(unit, ConvUnit) or unit.may_unroll
    return small and free and unrollable(program, unit, per_pixel=False)


def _frame_products(unit: Unit) -> int:
    conv = _conv(unit)
    return int(np.count_nonzero(conv.weights)) * _pixels(unit.output) if conv else 0


def _guessed_cells(program: Program, step: Primitive, vectors: int, chain_ends: int) -> float:
    source, result = program.values[step.inputs[0]], program.values[step.output]
    bits, lanes = source.range.bits, result.size // vectors
    if isinstance(step, Conv):
        digits = int(digit_counts(step.weights.astype(np.int64)).sum()) * _pixels(result) // vectors
        return _ADDERS_PER_DIGIT * digits * (1.25 * bits + 2.5 + chain_ends)
    if isinstance(step, Rescale):
        adders = np.minimum(digit_counts(step.multiplier.astype(np.int64)), _RESCALER_ADDERS)
        return lanes * (float(adders.mean()) * (bits + chain_ends) + result.range.bits)
    if isinstance(step, Threshold):
        return lanes * step.thresholds.shape[-1] * (bits / 2 + 1)
    if isinstance(step, Table):
        return lanes * result.range.bits * max(1, len(step.entries) / 8)
    return 2 * bits * max(lanes, source.size // vectors)
