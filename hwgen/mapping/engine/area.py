"""What an engine takes of a chip, and the forms of its datapath that are worth trying."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from hwgen.gateware.arrays.plain import sum_cost
from hwgen.gateware.cost import Cost
from hwgen.gateware.engine.array import multiply_array, spreading, sums_of
from hwgen.gateware.engine.buffer import banks_of
from hwgen.gateware.engine.mover import send_queue_values
from hwgen.gateware.engine.readers import AXI_QUEUE_WORDS, ROM_QUEUE_WORDS
from hwgen.gateware.engine.scaler import scaler_latency, scaler_product
from hwgen.gateware.engine.spec import (
    NARROW_WORD_BITS,
    TABLE_ENTRY_BITS,
    TABLE_INDEX_BITS,
    WORD_BITS,
    EngineSpec,
)
from hwgen.gateware.engine.vector import slots_style
from hwgen.gateware.engine.vector_spec import VECTOR_BITS, VECTOR_STEP
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import SPRAM_SHAPE, Technology, mux_cells
from hwgen.mapping.estimate import queue_area
from hwgen.mapping.layout import ceil_div

_AXI_READER = Area(logic_cells=170, flip_flops=100)
_SCALERS, _PASSES = (1, 2, 4, 8), (2, 4, 8)
_USUAL_SUM_BITS = 32
SMALL_PART = 8000
"""With fewer logic cells than this, an engine is narrow."""


def variants(least: EngineSpec, technology: Technology, logic_cells: float) -> Iterator[EngineSpec]:
    """The engines with the array's size of `least`, for a part with so many `logic_cells`."""
    if logic_cells < SMALL_PART:
        bases = [replace(least, word_bits=NARROW_WORD_BITS)]
        if least.word.size <= technology.spram_blocks * SPRAM_SHAPE[1]:
            bases.append(replace(bases[0], single_port=True))
    else:
        bases = [replace(least, sum_bits=max(least.sum_bits, _USUAL_SUM_BITS))]
        # A paired array's bias depends on its weights, which must then be known beforehand.
        if multiply_array(paired := replace(bases[0], paired=True)).within_limits:
            bases += [paired] * (least.lanes * least.fan_in > 16 and not least.weighs)
    for spec in bases:
        for scalers in (count for count in _SCALERS if count <= spec.lanes):
            yield replace(spec, scalers=scalers)
            yield replace(spec, scalers=scalers, scaler_blocks=False)
        for passes in _PASSES:
            yield replace(spec, scalers=1, passes=passes, scaler_blocks=False)


def engine_area(
    spec: EngineSpec, technology: Technology, rom_words: int, store: Area | None = None
) -> Area:
    """With what gives it the image: a ROM, a board's `store`, or else an AXI4 port."""
    addressed = replace(spec, activation_words=1 << spec.address_bits)
    area = _activations(spec, technology) + _without_activations(addressed, technology)
    area += _replay(spec, technology)
    if rom_words:
        source = technology.rom(rom_words, WORD_BITS)[1]
        source += queue_area(WORD_BITS, ROM_QUEUE_WORDS, technology)
    else:
        source = store or _AXI_READER + queue_area(WORD_BITS, AXI_QUEUE_WORDS, technology)
    return replace(area, logic_cells=area.logic_cells * technology.packing[0]) + technology.packed(
        source
    )


@lru_cache(maxsize=4096)
def _without_activations(spec: EngineSpec, technology: Technology) -> Area:
    area = _datapath(replace(spec, activation_words=1), technology)
    walk, instruction = spec.walk.size, spec.instruction.size
    area += Area(1.6 * walk, walk / 2) + _registers(instruction * (2 - spec.narrow), technology)
    area += Area(spec.row.size + spec.word.size + 30, spec.row.size + 20) * spec.weighs
    return area + _mover(spec, technology) + _vector(spec, technology)


def _mover(spec: EngineSpec, technology: Technology) -> Area:
    bits = spec.value_bits
    area = Area(spec.word.size + bits * (mux_cells(spec.lanes) + 2) + 60, 2 * bits + 30)
    for port in spec.inlets + spec.outlets:
        beat = port.lanes * port.lane_bits
        area += Area(2 * beat - bits / 2 + 10, beat - bits / 2)
        area += Area(beat + 40, beat + 30) * (port.framing == "video")
    return area if spec.narrow else area + queue_area(bits + 1, send_queue_values(spec), technology)


def _vector(spec: EngineSpec, technology: Technology) -> Area:
    if not (unit := spec.vector):
        return Area()
    digit, address = unit.digit_bits, spec.address_bits + (spec.lanes - 1).bit_length()
    area = technology.ram(unit.steps, VECTOR_STEP.size)[1]
    area += technology.ram(unit.slots * unit.beats, digit, slots_style(spec))[1]
    area += Area(10 * digit + 1.2 * unit.latch_bits + 4 * address + 150, 2 * digit + address + 60)
    return area + _registers(VECTOR_BITS - digit + unit.latch_bits + 80 / unit.beats, technology)


def _replay(spec: EngineSpec, technology: Technology) -> Area:
    if not spec.turn_bits:
        return Area()
    words = spec.body_words * WORD_BITS // spec.word_bits
    counters = Area(2, 1) * (words.bit_length() + spec.turn_bits)
    return (
        technology.ram(words, spec.word_bits, "block")[1] + counters + Area(3 * spec.word_bits, 4)
    )


def _registers(bits: float, technology: Technology) -> Area:
    """Flip-flops with no logic before them. Where a cell is both, each takes one."""
    return Area(bits * bool(technology.packing[1]), bits)


def _buffer(spec: EngineSpec, technology: Technology, words: int, width: int) -> Area:
    held = (words - 1).bit_length() if spec.narrow else width * (not technology.ram_register)
    return technology.ram(words, width)[1] + _registers(held, technology)


def _loaded(spec: EngineSpec, technology: Technology, words: int, width: int) -> Area:
    if not spec.narrow:
        return _buffer(spec, technology, words, width)
    columns = (min(spec.word_bits, width - low) for low in range(0, width, spec.word_bits))
    address = _registers((words - 1).bit_length(), technology)
    return sum((technology.ram(words, bits)[1] + Area(2, 1) for bits in columns), address)


def _activations(spec: EngineSpec, technology: Technology) -> Area:
    """Those that pass the single-port RAM count as block RAM, of which there is even less."""
    width, banks = spec.word.size, ceil_div(spec.activation_words, SPRAM_SHAPE[0])
    if spec.single_port and banks * ceil_div(width, SPRAM_SHAPE[1]) <= technology.spram_blocks:
        return Area(spec.address_bits + width * mux_cells(banks), spec.address_bits)
    # Each value has its own write enable, so it takes whole bytes of a block RAM.
    bytes_of_nine = any(bits == 9 for _, bits in technology.bram_shapes)
    stored = width + width // 8 * bytes_of_nine
    if not spec.banked:
        return _buffer(spec, technology, spec.activation_words, stored)
    sizes = Counter(banks_of(spec.activation_words))
    area = Area(width * mux_cells(sizes.total()), 2 * width)
    around = Area(spec.lanes, spec.lanes + 2 * spec.address_bits)
    return sum(((_buffer(spec, technology, n, stored) + around) * sizes[n] for n in sizes), area)


@lru_cache(maxsize=4096)
def _datapath(spec: EngineSpec, technology: Technology) -> Area:
    area = _array(spec, technology) + _scaler(spec, technology) * spec.scalers
    area += _loaded(spec, technology, 1 << spec.row_bits, spec.row.size)
    if code := spec.code:
        held = code.bits if spec.narrow else spec.weight_bits
        decoder = code.decoding_cost + Cost(spec.weight_bits / 2, held)
        area += technology.area(decoder * spec.row.length) + Area(
            30, 10 + spec.lanes * code.scale_bits
        )
    area += _loaded(spec, technology, 2 << spec.beat_bits, spec.constants.size)
    area += Area(sums_of(spec).size, sums_of(spec).size)
    area += _registers(spec.word.size * (not spec.single_port), technology)
    area += Area(130 + 2 * spec.checksum_bits, 50 + spec.checksum_bits)
    if spec.narrow:
        waiting = Area(bram=1) + _registers(2 * spec.word_bits + 20, technology)
        return area + waiting
    gathered = max(spec.row.size, spec.constants.size)
    return area + _registers(gathered + WORD_BITS, technology)


def _array(spec: EngineSpec, technology: Technology) -> Area:
    word, shared = spec.lanes * spec.operand.width, spec.fan_in * spec.operand.width
    sums, slices = sums_of(spec).size, spec.lanes // spec.fan_in
    area = technology.area(multiply_array(spec).cost())
    if code := spec.value_code:
        area += technology.area(code.decoding_cost * spec.lanes) + Area(word, 2 * spec.word.size)
    area += Area(shared * (mux_cells(slices) + 1), shared) + Area(word, word) * spec.depthwise
    area += _registers(spreading(spec) * (shared * spec.lanes / 4 + word), technology)
    # Only the iCE40's adders leave room for a choice in their look-up tables.
    restarting = sums * (technology.adder_cells > 0)
    area += Area(sums + restarting + max(0, technology.adder_cells) * spec.lanes, sums)
    return area + Area(spec.word.size * (2 * spec.lookup + 3 * spec.maximum) + 30, 30)


def _scaler(spec: EngineSpec, technology: Technology) -> Area:
    bits, passes, latency = spec.sum_bits, spec.passes, scaler_latency(spec)
    total, kept = bits + spec.piece_bits, spec.level.width + 4
    area = technology.area(sum_cost(scaler_product(spec), 1))
    adding = total * (passes > 1 or not spec.scaler_blocks) + bits * (passes > 1)
    area += Area(bits + adding, bits + total)
    shifter = sum(min(spec.scaled_bits, kept + (1 << bit)) for bit in range(spec.shift_bits))
    area += Area(spec.scaled_bits + 1.45 * shifter + 6 * kept, spec.scaled_bits + 5 * kept)
    waiting = (2 * passes - 1) * spec.piece_bits + (passes - 1) * spec.part["share"].width
    area += _registers(waiting + latency * (1 + 6 / passes) + 20, technology)
    if encoding := spec.encoding:
        area += technology.area(encoding.cost + Cost(spec.value_bits, 5 * spec.value_bits + kept))
    if spec.lookup:
        table = _loaded(spec, technology, 1 << TABLE_INDEX_BITS, TABLE_ENTRY_BITS)
        area += table * 2 + Area(2 * bits, bits)
    return area
