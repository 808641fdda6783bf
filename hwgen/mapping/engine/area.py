"""What an engine takes of a chip."""

from hwgen.gateware.arrays import PlainArray
from hwgen.gateware.engine.array import multiply_array, sums_of
from hwgen.gateware.engine.readers import AXI_QUEUE_WORDS, ROM_QUEUE_WORDS
from hwgen.gateware.engine.scaler import scaler_latency, scaler_product
from hwgen.gateware.engine.spec import (
    TABLE_ENTRY_BITS,
    TABLE_INDEX_BITS,
    WORD_BITS,
    EngineSpec,
)
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import Technology, mux_cells
from hwgen.mapping.estimate import queue_area

_LOADER = Area(logic_cells=330, flip_flops=170)
_AXI_READER = Area(logic_cells=170, flip_flops=100)


def engine_area(spec: EngineSpec, technology: Technology, rom_words: int) -> Area:
    def buffer(words: int, width: int) -> Area:
        return technology.ram(words, width)[1] + Area(0, width)

    word, sums = spec.word.size, sums_of(spec).size
    area = buffer(spec.activation_words, word) + buffer(1 << spec.row_bits, spec.row.size)
    area += buffer(2 << spec.beat_bits, spec.constants.size)

    area += technology.area(multiply_array(spec).cost())
    area += Area(word * (1 + spec.depthwise), word * (1 + spec.depthwise))
    area += Area(sums * (3 + spec.lookup) + 3 * word * spec.maximum, 2 * sums)

    wide = spec.sum_bits + spec.multiplier_bits
    scaler = technology.area(PlainArray(scaler_product(spec)).cost())
    scaler += Area(wide * (9 + 2 * spec.ties), wide * (4 + spec.ties) + 9 * scaler_latency(spec))
    if spec.lookup:
        scaler += (buffer(1 << TABLE_INDEX_BITS, TABLE_ENTRY_BITS) + Area(TABLE_ENTRY_BITS)) * 2
    area += scaler * spec.scalers

    walk, instruction = spec.walk.size, spec.instruction.size
    area += Area(2.5 * walk, 2 * instruction + walk / 2)
    area += Area(word + spec.value_bits * mux_cells(spec.lanes) + 150, 2 * word + 100)
    area += _LOADER + Area(0, max(spec.row.size, spec.constants.size))
    if rom_words:
        area += technology.rom(rom_words, WORD_BITS)[1]
        area += queue_area(WORD_BITS, ROM_QUEUE_WORDS, technology)
    else:
        area += _AXI_READER + queue_area(WORD_BITS, AXI_QUEUE_WORDS, technology)
    return technology.packed(area)
