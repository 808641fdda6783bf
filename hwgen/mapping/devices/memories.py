"""What a board's SDRAM and flash offer an engine's image."""

from dataclasses import replace

from hwgen.gateware.engine.spec import WORD_BITS
from hwgen.gateware.memory.cache import BLOCK_WORDS, CACHE_BITS
from hwgen.gateware.memory.flash import FlashSpec
from hwgen.gateware.memory.sdram import SdramSpec
from hwgen.gateware.memory.store import READ_AHEAD_WORDS, StoreSpec
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.board import Board
from hwgen.mapping.devices.pll import FASTEST_MHZ
from hwgen.mapping.goal import ImageMemory

_QUAD_FLASH_MHZ = 60
"""In a cycle, the clock leaves an iCE40, the flash answers in 6 ns, and the answer comes in."""

_BESIDE_SDRAM, _FOR_A_RELAY = 4, 8
_SLOW_FLASH_MHZ = 33
"""At those paces, the flash's clock stays below this."""

RELAY_AREA = Area(logic_cells=330, flip_flops=210)

_SLOWEST_SHARE = 0.6
"""Of the planned clock. Refreshes stay frequent enough if synthesis lowers it that far."""

_REFRESH_MICROSECONDS, _FEWEST_REFRESHES = 63_000, 4096
_SDRAM_STORE = Area(logic_cells=620, flip_flops=480, bram=2)
_FLASH_STORE = Area(logic_cells=230, flip_flops=135)
_CACHED_STORE = Area(logic_cells=480, flip_flops=300, bram=2)
_COPIED_STORE = Area(logic_cells=330, flip_flops=200, bram=1)
_SEEK_CYCLES = 55


def image_memory(board: Board, clock_mhz: float) -> ImageMemory | None:
    """A processor's memory or the SDRAM if there is one, or else the flash."""
    if board.processor:
        return ImageMemory(word_cycles=1, capacity_bytes=board.processor.megabytes << 20)
    chip, flash = board.sdram, None
    if board.flash:
        flash = FlashSpec(board.flash.image_at, board.flash.room, pace=_BESIDE_SDRAM if chip else 1)
    if chip:
        least_mhz = _SLOWEST_SHARE * clock_mhz
        refreshes = max(_FEWEST_REFRESHES, 1 << chip.row_bits)
        cycles = int(_REFRESH_MICROSECONDS * least_mhz / refreshes)
        sdram = SdramSpec(chip.data_bits, chip.row_bits, chip.column_bits, cycles)
        return memory_behind(StoreSpec(sdram, flash, WORD_BITS, least_mhz, chip.most_mhz))
    return memory_behind(StoreSpec(None, flash, WORD_BITS, 0, _QUAD_FLASH_MHZ)) if flash else None


def relay_on(board: Board | None) -> StoreSpec:
    """For a core that has room for its image."""
    chip = board and board.flash
    flash = FlashSpec(chip.image_at, chip.room, _FOR_A_RELAY) if chip else None
    most_mhz = _FOR_A_RELAY * _SLOW_FLASH_MHZ if flash else FASTEST_MHZ
    return StoreSpec(None, flash, 8, 0, most_mhz, relays=True)


def memory_behind(store: StoreSpec) -> ImageMemory:
    if sdram := store.sdram:
        return ImageMemory(
            word_cycles=WORD_BITS / sdram.data_bits / sdram.efficiency,
            capacity_bytes=sdram.size,
            ahead_words=READ_AHEAD_WORDS,
            store=store,
            area=_SDRAM_STORE,
        )
    assert store.flash
    if store.whole:
        capacity = min(store.flash.room, store.cached_words * CACHE_BITS // 8)
        timing = {"word_cycles": WORD_BITS // CACHE_BITS, "ahead_words": 0}
        return ImageMemory(capacity_bytes=capacity, store=store, area=_COPIED_STORE, **timing)
    pace, block = WORD_BITS / store.flash.lanes, BLOCK_WORDS * CACHE_BITS // WORD_BITS
    return ImageMemory(
        word_cycles=pace,
        capacity_bytes=store.flash.room,
        ahead_words=block if store.cached_words else 0,
        first_words=2 * store.cached_words * CACHE_BITS // WORD_BITS,
        first_cycles=(pace + _SEEK_CYCLES / block) / 2,
        store=store,
        area=_CACHED_STORE if store.cached_words else _FLASH_STORE,
    )


def with_cache(store: StoreSpec, words: int, *, whole: bool = False) -> ImageMemory:
    """A flash of which so many `words` of 16 bits lie in the chip too."""
    return memory_behind(replace(store, width=CACHE_BITS, cached_words=words, whole=whole))
