"""Circuits for one element of a rescale, a threshold or a formula."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from hwgen.integer.primitives import Rescale
from hwgen.integer.range import Range
from hwgen.integer.terms import Operation, Term
from hwgen.mapping.unrolled.affine import Affine, affine_form, roundest
from hwgen.mapping.unrolled.builder import Builder, all_of
from hwgen.mapping.unrolled.circuit import Wire, cone, evaluate
from hwgen.mapping.unrolled.costs import cells
from hwgen.mapping.unrolled.linear import Linear, Sums

_TABLE_BITS = 8
"""With more input bits, arithmetic is smaller than a table."""

_FEW_STEPS = 16
_MOST_COMPARATORS = 256


def rescale(sums: Sums, step: Rescale, x: Linear, multiplier: int, shift: int) -> Linear:
    """`x` holds the step's offset already."""
    builder, bounds = sums.builder, sums.range(x)
    form = _form(step, multiplier, shift, bounds)
    centred = sums.total([(x, int(form.sign[0]))]).plus(-int(form.pivot[0]))
    options = [_line(sums, step, form, centred)]
    reach = sums.range(options[0])
    if reach.low == reach.high or options[0].wire == x.wire:
        return options[0]
    active = centred.wire_range(all_of(form.x_bits, signed=True))
    # One more on each side, since the wire moves the value in strides.
    kept = Range(active.low - 1, active.high + 1)
    # Before a mere shift, a second clamp would spare a few cells and cost a tenth of the latency.
    if kept.bits < builder.range(x.wire).bits and int(form.multiplier[0]).bit_count() > 1:
        kept = all_of(kept.bits, kept.signed)
        narrow = builder.clamp(x.wire, kept.low, kept.high)
        options.append(_line(sums, step, form, Linear(narrow, centred.factor, centred.constant)))
    if reach.high - reach.low < _FEW_STEPS:
        options.append(Linear(_as_staircase(sums, step, form, centred)))
    return cheapest(sums, options, [x.wire])


def threshold(sums: Sums, x: Linear, thresholds: Sequence[int], base: int) -> Linear:
    """`base` plus the number of ascending `thresholds` that `x` reaches."""
    bounds = sums.range(x)
    base += sum(edge <= bounds.low for edge in thresholds)
    edges = [edge for edge in thresholds if bounds.low < edge <= bounds.high]
    options = []
    if len(set(edges)) < _MOST_COMPARATORS:
        levels = {edge: level for level, edge in enumerate(edges, base + 1)}
        options.append(Linear(_staircase(sums, x, list(levels), [base, *levels.values()])))
    if len(set(edges)) >= _FEW_STEPS:
        options.append(Linear(_binary_search(sums, x, edges), 1, base))
    return cheapest(sums, options, [x.wire])


def lookup(sums: Sums, x: Linear, entries: np.ndarray) -> Linear:
    def entry(wire: np.ndarray) -> np.ndarray:
        return entries.take(wire * x.factor + x.constant, mode="clip")

    return Linear(sums.builder.table([x.wire], entry))


def formula(
    sums: Sums, terms: Sequence[Term], inputs: Sequence[Linear], constants: dict[int, int]
) -> Linear:
    """`constants` has this element's value of each constant term, by its position."""
    values: list[Linear] = []
    for position, term in enumerate(terms):
        if term.operation is Operation.INPUT:
            result = inputs[term.parameter]
        elif term.operation is Operation.CONSTANT:
            result = sums.constant(constants[position])
        elif bits := _own_width(terms, term, constants):
            result = Linear(sums.builder.bits(sums.wire(values[term.operands[0]]), 0, bits))
        else:
            result = _term(sums, term, [values[operand] for operand in term.operands])
        values.append(sums.assume(result, term.range))
    return cheapest(sums, values[-1:], [x.wire for x in inputs])


def _own_width(terms: Sequence[Term], term: Term, constants: dict[int, int]) -> int:
    """The low bits that a mask per element keeps of this one, which is only wiring. Else 0."""
    if term.operation is not Operation.AND or term.operands[1] not in constants:
        return 0
    mask = constants[term.operands[1]]
    is_width = terms[term.operands[1]].array.size > 1 and mask > 0 and not mask & (mask + 1)
    return mask.bit_length() * is_width


def cheapest(sums: Sums, options: Sequence[Linear], sources: Sequence[Wire]) -> Linear:
    """The smallest of equal circuits that read only `sources`, or else their truth table."""
    builder = sums.builder
    sources = [wire for wire in dict.fromkeys(sources) if builder.value(wire) is None]
    first = options[0]
    # What was derived from a source's own operands cannot be worked out from the source.
    if sources and sum(builder.range(wire).bits for wire in sources) <= _TABLE_BITS:
        behind = cone(builder.nodes, [first.wire], sources)
        if behind and all(
            builder.nodes[w].operands or builder.value(w) is not None for w in behind
        ):

            def results(*values: np.ndarray) -> np.ndarray:
                given = dict(zip(sources, values, strict=True))
                wire = evaluate(builder.nodes, given, [first.wire])[0]
                return wire.astype(object) * first.factor + first.constant

            options = [*options, Linear(builder.table(sources, results))]
    if len(options) == 1:
        return first
    shared = [*sources, *cone(builder.nodes, sources)]
    return min(options, key=lambda x: cells(builder.nodes, cone(builder.nodes, [x.wire], shared)))


@lru_cache(maxsize=1024)
def _form(step: Rescale, multiplier: int, shift: int, bounds: Range) -> Affine:
    columns = np.array([[multiplier], [shift], [bounds.low], [bounds.high]], object)
    return affine_form(step, *columns)


def _line(sums: Sums, step: Rescale, form: Affine, x: Linear) -> Linear:
    builder = sums.builder
    product = sums.total([(x, int(form.multiplier[0]))])

    def rounded(interval: tuple[np.ndarray, np.ndarray]) -> int:
        """The whole constant of the line, bias included, with as many low zeros as it can have."""
        return int(roundest((interval[0] + product.constant, interval[1] + product.constant))[0])

    total = Linear(product.wire, product.factor, rounded(form.offsets))
    if form.negative_offsets:
        above, below = (builder.constant(rounded(i)) for i in (form.offsets, form.negative_offsets))
        offset = builder.select(sums.at_least(x, 0), above, below)
        total = sums.total([(Linear(product.wire, product.factor), 1), (Linear(offset), 1)])
    whole = total
    if form.shift:
        wire = sums.wire(total)
        whole = Linear(builder.shift(wire, -form.shift))
        if form.tie_parity is not None:
            whole = Linear(_tie_to_even(builder, wire, form.shift, form.tie_parity))
    reach = sums.range(whole)
    if step.low <= reach.low and reach.high <= step.high:
        return whole
    return Linear(builder.clamp(sums.wire(whole), step.low, step.high))


def _tie_to_even(builder: Builder, total: Wire, shift: int, parity: int) -> Wire:
    """`total >> shift`, but one less where that is exact and its lowest bit is not `parity`."""
    whole, one = builder.shift(total, -shift), builder.constant(1)
    if parity:
        return builder.subtract(whole, builder.less(builder.bits(total, 0, shift + 1), one))
    inexact = builder.at_least(builder.bits(total, 0, shift), 1)
    even = builder.shift(builder.shift(whole, -1), 1)
    return builder.add(even, builder.both(builder.bits(whole, 0), inexact))


def _staircase(sums: Sums, x: Linear, edges: Sequence[int], levels: Sequence[int]) -> Wire:
    """`levels[n]` where `x` reaches `n` of the `edges`, which are all compared at once."""
    if not edges:
        return sums.builder.constant(levels[0])
    middle = len(edges) // 2
    above = _staircase(sums, x, edges[middle + 1 :], levels[middle + 1 :])
    below = _staircase(sums, x, edges[:middle], levels[: middle + 1])
    return sums.builder.select(sums.at_least(x, edges[middle]), above, below)


def _binary_search(sums: Sums, x: Linear, edges: Sequence[int]) -> Wire:
    """How many `edges` `x` reaches: a bit at a time, with those found picking the next edge."""
    builder, bits = sums.builder, len(edges).bit_length()
    beyond = sums.range(x).high + 1
    # In the wire's own terms, `x >= edge` is `limit < wire`, or `wire < limit` if the sign turns.
    reached = (x.wire_range(Range(edge, edge)) for edge in (*edges, beyond))
    limits = np.array([r.low - 1 if x.factor > 0 else r.high + 1 for r in reached], object)
    found = builder.constant(0)
    for bit in reversed(range(bits)):
        tried = limits.take(np.arange((1 << bit) - 1, 1 << bits, 2 << bit), mode="clip")
        limit = builder.table([found], tried.take)
        passed = builder.less(limit, x.wire) if x.factor > 0 else builder.less(x.wire, limit)
        found = builder.add(builder.shift(found, 1), passed)
    return builder.assume(found, Range(0, len(edges)))


def _as_staircase(sums: Sums, step: Rescale, form: Affine, x: Linear) -> Wire:
    """The line as comparisons. Bisection on a circuit of its own finds where it steps."""
    scratch, bounds = Sums(Builder()), sums.builder.range(x.wire)
    source = scratch.builder.input(bounds)
    result = scratch.wire(_line(scratch, step, form, Linear(source, x.factor, x.constant)))

    def at(places: np.ndarray) -> np.ndarray:
        return evaluate(scratch.builder.nodes, {source: places}, [result])[0]

    first, last = at(np.array([bounds.low, bounds.high], object)).tolist()
    distances = np.arange(1, abs(last - first) + 1)
    low, high = (np.full(len(distances), end, object) for end in (bounds.low, bounds.high))
    while (high - low > 1).any():
        middle = (low + high) // 2
        reached = abs(at(middle) - first) >= distances
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    edges = sorted(set(high.tolist()))
    return _staircase(sums, Linear(x.wire), edges, [first, *at(np.array(edges or [0])).tolist()])


def _term(sums: Sums, term: Term, operands: Sequence[Linear]) -> Linear:
    builder = sums.builder
    match term.operation, operands, [sums.value(x) for x in operands]:
        case Operation.ADD, [a, b], _:
            return sums.total([(a, 1), (b, 1)])
        case Operation.SUBTRACT, [a, b], _:
            return sums.total([(a, 1), (b, -1)])
        case (Operation.MULTIPLY, [a, _], [_, int(n)]) | (Operation.MULTIPLY, [_, a], [int(n), _]):
            return sums.total([(a, n)])
        case Operation.SHIFT_LEFT, [a, _], [_, int(n)]:
            return sums.total([(a, 1 << min(n, term.range.bits))])
        case Operation.LESS, [_, b], [int(n), _]:
            return Linear(sums.at_least(b, n + 1))
        case Operation.LESS, [a, _], [_, int(n)]:
            return Linear(sums.at_least(sums.total([(a, -1)]), 1 - n))
        case Operation.BIT_LENGTH, [a], _:
            return threshold(sums, a, [1 << bit for bit in range(term.range.high)], 0)
        case Operation.LOOKUP, [a], _:
            return lookup(sums, a, term.array)
    match term.operation, [sums.wire(x) for x in operands]:
        case Operation.MULTIPLY, [x, y]:
            return Linear(builder.multiply(x, y))
        case Operation.SHIFT_LEFT, [x, y]:
            return Linear(_shifted(builder, x, builder.clamp(y, 0, term.range.bits), 1))
        case Operation.SHIFT_RIGHT, [x, y]:
            return Linear(_shifted(builder, x, builder.clamp(y, 0, builder.range(x).bits), -1))
        case Operation.AND, [x, y]:
            return Linear(builder.both(x, y))
        case Operation.MINIMUM, [x, y]:
            return Linear(builder.minimum(x, y))
        case Operation.MAXIMUM, [x, y]:
            return Linear(builder.maximum(x, y))
        case Operation.LESS, [x, y]:
            return Linear(builder.less(x, y))
        case Operation.SELECT, [condition, x, y]:
            return Linear(builder.select(condition, x, y))
        case Operation.WRAP, [x]:
            return Linear(builder.cut(x, all_of(term.parameter, signed=True)))
    raise NotImplementedError(term.operation)


def _shifted(builder: Builder, x: Wire, amount: Wire, direction: int) -> Wire:
    if (known := builder.value(amount)) is not None:
        return builder.shift(x, direction * known)
    for bit in range(builder.range(amount).bits):
        x = builder.select(builder.bits(amount, bit), builder.shift(x, direction << bit), x)
    return x
