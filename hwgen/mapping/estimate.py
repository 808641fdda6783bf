"""The area of each gateware component, from its parameters alone.

`formula_area` adds the two cores that compute formulas.
"""

from collections.abc import Sequence
from functools import lru_cache, singledispatch
from typing import Any

from hwgen.gateware.accumulator import AccumulatorSpec
from hwgen.gateware.adder_tree import Term, tree_cost
from hwgen.gateware.arrays.plain import sum_cost
from hwgen.gateware.arrays.serial import SerialArraySpec
from hwgen.gateware.fifo import fifo_words
from hwgen.gateware.gather import GatherSpec
from hwgen.gateware.join import JoinSpec
from hwgen.gateware.matmul import MatMulSpec
from hwgen.gateware.matvec import MatVecSpec
from hwgen.gateware.merge import ExtendSpec, MergeSpec
from hwgen.gateware.pick import PickSpec
from hwgen.gateware.pool import PoolSpec
from hwgen.gateware.products import BlockProduct
from hwgen.gateware.rescale import RescaleSpec
from hwgen.gateware.rounds import RoundsSpec
from hwgen.gateware.serializer import SerializerSpec
from hwgen.gateware.spread import SpreadSpec
from hwgen.gateware.streams import LEAD, limits
from hwgen.gateware.table import TableSpec
from hwgen.gateware.threshold import ThresholdSpec
from hwgen.gateware.unrolled import CircuitSpec
from hwgen.gateware.width_converter import row_plan
from hwgen.gateware.window import WindowSpec
from hwgen.gateware.window_pair import WindowPairSpec
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology, mux_cells
from hwgen.mapping.layout import ceil_div


@singledispatch
def estimate(spec: Any, technology: Technology) -> Area:
    """A head or a core, with its writable memories but without its ROMs."""
    raise NotImplementedError(f"no area model for {type(spec).__name__}")


def counter_area(*counts: int) -> Area:
    bits = sum((count - 1).bit_length() + 1 for count in counts if count > 1)
    return Area(1.3 * bits, bits + 1) if bits else Area()


def queue_area(width: int, depth: int, technology: Technology) -> Area:
    bits = depth.bit_length() + 1
    return technology.ram(fifo_words(depth), width)[1] + Area(4 * bits + 4, 3 * bits - 1)


@lru_cache(maxsize=4096)
def converter_area(bits: int, row: int, source: int, result: int) -> Area:
    pattern, repeats, ending = row_plan(row, source, result)
    reaches = {move.gives for move in pattern + ending if move.gives}
    picking = result * bits * mux_cells(len(reaches))
    control = counter_area(len(pattern + ending), repeats if ending else 1)
    return control + Area(picking + 2, max(source, *reaches) * bits)


def tree_area(terms: Sequence[Term], technology: Technology) -> Area:
    return technology.area(tree_cost(terms))


def blocks_area(product: BlockProduct, technology: Technology) -> Area:
    return technology.area(product.cost)


@estimate.register
def _circuit(spec: CircuitSpec, technology: Technology) -> Area:
    """Only the marks that follow the beats: the circuit states its own area."""
    return Area(flip_flops=spec.latency)


@estimate.register
def _window(spec: WindowSpec, technology: Technology) -> Area:
    scan, bits = spec.scan, spec.depth.bit_length() + 2
    ring = technology.ram(spec.depth, spec.lanes * spec.source.width)[1]
    tap = ring + Area(bits, bits + 5 + spec.lanes * spec.result.width)
    bounds = sum((2 + len(set(b.starts))) * b.limit.bit_length() for b in scan.bounds)
    control = Area((7 + technology.adder_cells) * bits + bounds, 8 * bits + 5 + bounds / 2)
    arriving = Area(flip_flops=spec.parts * spec.lanes * spec.source.width)
    return tap * scan.taps + arriving + counter_area(*scan.counts) + control


@estimate.register
def _window_pair(spec: WindowPairSpec, technology: Technology) -> Area:
    return sum((estimate(window, technology) for window in spec.windows), Area(2))


@estimate.register
def _rounds(spec: RoundsSpec, technology: Technology) -> Area:
    width, phases = spec.inputs * spec.operand.width, len(spec.phases)
    loops = counter_area(*map(max, zip(*spec.phases, strict=True))) * 3 + Area(3, 2) * phases
    places = counter_area(spec.depth) * 4
    return technology.ram(spec.depth, width)[1] + Area(width, 2 * width) + loops + places


@estimate.register
def _gather(spec: GatherSpec, technology: Technology) -> Area:
    bits = (spec.rows * spec.beats).bit_length()
    adding = bits * spec.beats.bit_count() * (spec.beats.bit_count() > 1)
    return counter_area(spec.beats) + Area(2 * spec.index_bits + adding, 2 * bits + spec.latency)


@estimate.register
def _matmul(spec: MatMulSpec, technology: Technology) -> Area:
    array = spec.array
    operands = (array.source.width, array.outputs * array.stored_bits)
    centring = sum(bits for bits, zero in zip(operands, spec.zero_points, strict=True) if zero)
    ragged = counter_area(spec.steps) * (spec.last_inputs < array.inputs)
    return technology.area(array.cost()) + Area(centring, sum(operands)) * array.inputs + ragged


@estimate.register
def _join(spec: JoinSpec, technology: Technology) -> Area:
    return counter_area(*spec.repeats) + Area(2, LEAD * sum(spec.widths))


@estimate.register
def _merge(spec: MergeSpec, technology: Technology) -> Area:
    width = spec.lanes * spec.result.width
    return counter_area(*spec.turns) + Area(width * (len(spec.turns) - 1) + 4, LEAD * width)


@estimate.register
def _wiring(spec: ExtendSpec | PickSpec | SpreadSpec | TableSpec, technology: Technology) -> Area:
    return Area()


@estimate.register
def _threshold(spec: ThresholdSpec, technology: Technology) -> Area:
    bits, comparisons = spec.source.width, len(spec.compared) + spec.searched
    lane = Area(
        comparisons * bits * technology.comparison_cells + spec.result.width,
        spec.searched * (LEAD + 1) * (bits + spec.searched / 2 + 1)
        + comparisons
        + spec.result.width,
    )
    return lane * spec.lanes + counter_area(spec.words) * (1 + spec.searched)


@estimate.register
def _matvec(spec: MatVecSpec, technology: Technology) -> Area:
    arrays = technology.area(spec.array.cost(fixed=spec.words == 1)) * (spec.pixels * spec.groups)
    copies = ceil_div(spec.array.outputs, spec.sharing) if spec.sharing else 0
    stages = spec.travel - (spec.sharing > 0)
    registers = (copies + stages) * spec.values * spec.array.source.width
    if spec.slice_bits:
        address_bits = (spec.words - 1).bit_length()
        registers += sum(address_bits + len(bits) for bits in spec.memories.values())
    elif spec.near_weights:
        registers += spec.weights * spec.array.stored_bits
    if spec.scales:
        arrays += counter_area(spec.scale_words, spec.scales.period, spec.scales.run)
    return arrays + Area(flip_flops=registers) + counter_area(spec.words)


@estimate.register
def _serial_array(spec: SerialArraySpec, technology: Technology) -> Area:
    return technology.area(spec.cost())


@estimate.register
def _pool(spec: PoolSpec, technology: Technology) -> Area:
    if spec.largest:
        per_bit = Area(1 + technology.comparison_cells, 1)
        return per_bit * (spec.source.width * (spec.taps - 1) * spec.lanes)
    return tree_area([Term(*limits(spec.source))] * spec.taps, technology) * spec.lanes


@estimate.register
def _accumulator(spec: AccumulatorSpec, technology: Technology) -> Area:
    width = spec.lanes * spec.shape.width
    cells = width * (2 - 1 / spec.ranks + spec.largest * technology.comparison_cells)
    area = Area(cells + 2, width + 3) + counter_area(spec.steps, spec.interleave)
    if spec.interleave > 1:
        area += technology.ram(spec.interleave, width)[1] + counter_area(spec.interleave)
    return area


@estimate.register
def _serializer(spec: SerializerSpec, technology: Technology) -> Area:
    shifting = Area(spec.width * (spec.beats - 1), spec.width * spec.beats)
    return shifting + counter_area(spec.beats, spec.pace) * (spec.beats > 1)


@estimate.register
def _rescale(spec: RescaleSpec, technology: Technology) -> Area:
    return _rescale_area(spec, technology.family)


@lru_cache(maxsize=1 << 14)
def _rescale_area(spec: RescaleSpec, technology: Technology) -> Area:
    x_bits, total_bits = spec.product.source.width, spec.total_shape.width
    offset_bits = max(field.width for field in spec.offsets)
    serial, fixed = spec.passes > 1, not spec.multiplier.width
    bias = Area(
        spec.biased_bits * (bool(spec.bias.magnitude) + bool(spec.invert.width)), spec.biased_bits
    )
    saturation = Area(x_bits * (x_bits < spec.biased_bits), x_bits)
    product = technology.area(sum_cost(spec.product, 1, fixed=fixed and not serial))
    offset = Area(
        offset_bits * (spec.negative_offset is not None),
        spec.multiplier.width + offset_bits * (1 + spec.product_latency // spec.passes),
    )
    # Below the shift only the carry counts, and a constant offset has no bits there.
    adding = total_bits if serial else min(total_bits, total_bits - spec.offset.zeros + 1)
    total = Area(adding, total_bits if serial else total_bits - spec.shift)
    ties = Area(spec.shift / 3 + spec.result.width, 1) * (spec.tie_parity is not None)
    clamp = Area(spec.result.width + 5, 2.5 * spec.result.width)
    lane = bias + saturation + product + offset + total + ties + clamp
    if serial:
        pieces = spec.passes * spec.product.stored_bits
        lane += Area(total_bits + (pieces - spec.product.stored_bits) * (not fixed), fixed * pieces)
    return lane * spec.lanes + counter_area(spec.words, spec.words) + Area(0, spec.latency)
