"""The area of each gateware component, from its parameters alone."""

from collections.abc import Sequence
from functools import lru_cache, singledispatch
from typing import Any

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.adder_tree import Term
from hwgen.gateware.fifo import fifo_words
from hwgen.gateware.join import JoinSpec
from hwgen.gateware.matvec import MatVecSpec
from hwgen.gateware.merge import ExtendSpec, MergeSpec
from hwgen.gateware.pool import PoolSpec
from hwgen.gateware.products import BlockProduct, PairedProduct, Product
from hwgen.gateware.rescale import RescaleSpec
from hwgen.gateware.serializer import SerializerSpec
from hwgen.gateware.streams import LEAD, limits
from hwgen.gateware.table import TableSpec
from hwgen.gateware.threshold import ThresholdSpec
from hwgen.gateware.width_converter import row_plan
from hwgen.gateware.window import WindowSpec
from hwgen.mapping.area import Area
from hwgen.mapping.technology import Technology


@singledispatch
def estimate(spec: Any, technology: Technology) -> Area:
    """A head or a core, with its writable memories but without its ROMs."""
    raise NotImplementedError(f"no area model for {type(spec).__name__}")


def counter_area(*counts: int) -> Area:
    bits = sum((count - 1).bit_length() + 1 for count in counts if count > 1)
    return Area(1.5 * bits, bits)


def queue_area(width: int, depth: int, technology: Technology) -> Area:
    bits = depth.bit_length() + 1
    return technology.ram(fifo_words(depth), width)[1] + Area(5 * bits, 3 * bits)


@lru_cache(maxsize=4096)
def converter_area(bits: int, row: int, source: int, result: int) -> Area:
    pattern, repeats, ending = row_plan(row, source, result)
    reaches = {move.gives for move in pattern + ending if move.gives}
    picking = 0.8 * result * bits * (len(reaches) - 1)
    control = counter_area(len(pattern + ending), repeats if ending else 1)
    return control + Area(picking + 8, max(source, *reaches) * bits + 3)


def tree_area(terms: Sequence[Term]) -> Area:
    cells = flip_flops = 0
    while len(terms) > 1:
        pairs = [terms[first : first + 2] for first in range(0, len(terms), 2)]
        terms = [pair[0].plus(pair[1]) if len(pair) == 2 else pair[0] for pair in pairs]
        for pair, total in zip(pairs, terms, strict=True):
            flip_flops += total.shape.width
            if len(pair) == 2:
                cells += total.shape.width - abs(pair[0].shift - pair[1].shift) + 0.5
    return Area(cells, flip_flops)


@lru_cache(maxsize=4096)
def products_area(product: Product, count: int) -> Area:
    """`count` products and their sum."""
    terms = product.outline()
    if isinstance(product, PairedProduct):
        each = Area(flip_flops=terms[0].shape.width, dsp=0.5)
        return (
            each * count
            + (
                tree_area(terms[:1] * count)
                + tree_area(sorted(terms * count, key=lambda term: -term.high))
            )
            * 0.5
        )
    if isinstance(product, BlockProduct):
        each = Area(flip_flops=sum(term.shape.width for term in terms), dsp=len(terms))
    else:
        rows = [choices for choices in product.digits if len(choices) > 1]
        each = Area(sum((product.source.width + 1) * (1 + (len(row) > 4)) for row in rows))
    return each * count + tree_area(sorted(terms * count, key=lambda term: term.shift))


@estimate.register
def _window(spec: WindowSpec, technology: Technology) -> Area:
    scan, bits = spec.scan, spec.depth.bit_length() + 2
    ring = technology.ram(spec.depth, spec.lanes * spec.source.width)[1]
    tap = ring + Area(bits, bits + 5 + spec.lanes * spec.result.width)
    bounds = sum((2 + len(set(b.starts))) * b.limit.bit_length() for b in scan.bounds)
    return tap * scan.taps + counter_area(*scan.counts) + Area(8 * bits + bounds, 8 * bits + 12)


@estimate.register
def _join(spec: JoinSpec, technology: Technology) -> Area:
    return counter_area(*spec.repeats) + Area(2, LEAD * sum(spec.widths))


@estimate.register
def _merge(spec: MergeSpec, technology: Technology) -> Area:
    width = spec.lanes * spec.result.width
    return counter_area(*spec.turns) + Area(width * (len(spec.turns) - 1) + 4, LEAD * width)


@estimate.register
def _wiring(spec: ExtendSpec | TableSpec, technology: Technology) -> Area:
    return Area()


@estimate.register
def _threshold(spec: ThresholdSpec, technology: Technology) -> Area:
    bits, comparisons = spec.source.width, len(spec.compared) + spec.searched
    lane = Area(
        comparisons * (1.5 * bits + 2) + spec.result.width,
        spec.searched * (LEAD + 1) * (bits + spec.searched / 2) + comparisons + spec.result.width,
    )
    return lane * spec.lanes + counter_area(spec.words) * (1 + spec.searched)


@estimate.register
def _matvec(spec: MatVecSpec, technology: Technology) -> Area:
    per_output = products_area(spec.product, spec.taps * spec.inputs)
    return per_output * spec.sums + counter_area(spec.words)


@estimate.register
def _pool(spec: PoolSpec, technology: Technology) -> Area:
    if spec.largest:
        return Area(2 * spec.source.width, spec.source.width) * ((spec.taps - 1) * spec.lanes)
    return tree_area([Term(*limits(spec.source))] * spec.taps) * spec.lanes


@estimate.register
def _accumulator(spec: AccumulatorSpec, technology: Technology) -> Area:
    width = spec.lanes * spec.shape.width
    area = Area(width * (1 + spec.largest), width) + counter_area(spec.steps, spec.interleave)
    if spec.interleave > 1:
        area += technology.ram(spec.interleave, width)[1] + counter_area(spec.interleave)
    return area


@estimate.register
def _serializer(spec: SerializerSpec, technology: Technology) -> Area:
    shifting = Area(spec.width * (spec.beats - 1), spec.width * spec.beats)
    return shifting + counter_area(spec.beats, spec.pace) * (spec.beats > 1)


@estimate.register
def _rescale(spec: RescaleSpec, technology: Technology) -> Area:
    x_bits, total_bits = spec.product.source.width, spec.total_shape.width
    offset_bits = spec.offset.width
    lane = products_area(spec.product, 1) + Area(
        spec.biased_bits * (1 + bool(spec.invert.width))
        + x_bits * (x_bits < spec.biased_bits)
        + offset_bits * (spec.negative_offset is not None)
        + total_bits
        + 4 * spec.result.width,
        spec.biased_bits
        + x_bits
        + spec.multiplier.width
        + offset_bits * (1 + spec.product_latency // spec.passes)
        + total_bits
        + 2.5 * spec.result.width,
    )
    if spec.passes > 1:
        lane += Area(total_bits + spec.passes * spec.product.stored_bits)
    return lane * spec.lanes + counter_area(spec.words, spec.words) + Area(0, spec.latency)
