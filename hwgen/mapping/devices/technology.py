"""What an FPGA family offers, and what its resources are worth against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce
from operator import or_

from hwgen.gateware.cost import Cost
from hwgen.mapping.devices.area import Area
from hwgen.mapping.layout import ceil_div
from hwgen.mapping.unrolled.costs import FABRICS, Fabric

_LUT_WORDS = 16
WORDS_PER_CELL = 6.5
"""What a column of random bits takes beyond one LUT, its multiplexers included."""

SPRAM_SHAPE = 16384, 16
"""The words and bits of an iCE40's single-port RAM."""

_ROM_BANKS = 8
"""The most that a ROM in logic looks up at once, before it picks one."""

_BLOCKS_PER_ADDRESS = 4
"""As many block RAMs as lie close to one register."""


@dataclass(frozen=True)
class Prices:
    """In logic cells. By default an 8×8 product is cheaper in a DSP block, and a 4×4 one is not."""

    flip_flop: float = 0.25
    dsp: float = 40
    bram: float = 200

    def of(self, area: Area) -> float:
        return (
            area.logic_cells
            + self.flip_flop * area.flip_flops
            + self.dsp * area.dsp
            + self.bram * area.bram
        )


def mux_cells(inputs: int) -> float:
    """The LUTs that pick one bit out of `inputs`."""
    return min(inputs - 1, 0.75 * inputs)


@dataclass(frozen=True, kw_only=True)
class Technology:
    """A family as Yosys maps to it.

    A DSP block multiplies signed numbers with the two widths of `dsp_bits`, and half a block two of
    `half_dsp_bits`. Yosys builds a `*` in logic if an operand has fewer bits than `dsp_least[0]`,
    or both together fewer than `dsp_least[1]`.

    Memory shapes are (words, bits). A LUT RAM of `lut_ram` takes `lut_ram_cells`. An adder takes a
    cell per bit of its sum and `adder_cells` more, and a comparison `comparison_cells` per bit.
    Packing takes `packing[0]` cells per LUT, and `packing[1]` per flip-flop. Place-and-route can
    fill `usable_share` of the cells and of the flip-flops. With `ram_register`, a block RAM takes
    in the register that follows it.
    Where hwgen routes, filling `fullest_share` of the cells still costs no clock speed.
    Where synthesis leaves `bare_dsp` blocks, without their own registers, those take flip-flops.
    With `slow_wires`, a signal with many readers across a large layer takes a cycle of its own.
    `fabric` has the delays and cells of unrolled layers. A board adds its `spram_blocks`.
    """

    dsp_bits: tuple[int, int]
    half_dsp_bits: int = 0
    dsp_least: tuple[int, int] = (2, 4)
    bram_shapes: tuple[tuple[int, int], ...]
    lut_ram: tuple[int, int] | None
    lut_ram_cells: int = 0
    adder_cells: float = 0.5
    comparison_cells: float = 1
    packing: tuple[float, float] = (1, 0)
    usable_share: float = 0.92
    fullest_share: float = 0
    ram_register: bool = False
    bare_dsp: bool = False
    slow_wires: bool = False
    spram_blocks: int = 0
    prices: Prices = Prices()
    fabric: Fabric = FABRICS["ecp5"]

    def __hash__(self) -> int:
        """Of what differs within a search, since every plan is looked up by it."""
        return hash((self.prices.dsp, self.prices.bram, self.prices.flip_flop))

    @cached_property
    def family(self) -> "Technology":
        """Without its own prices, as the key to an area that none of them changes."""
        return replace(self, prices=Prices())

    @property
    def bram_bits(self) -> int:
        return max(words * bits for words, bits in self.bram_shapes)

    def area(self, cost: Cost) -> Area:
        flip_flops = cost.flip_flops + self.bare_dsp * cost.block_registers
        logic = Area(cost.cells + self.adder_cells * cost.chains, flip_flops)
        return sum((self.product(*bits) * n for bits, n in cost.multipliers.items()), logic)

    def packed(self, area: Area) -> Area:
        """With the cells that only start or end a carry chain, or feed a flip-flop."""
        per_lut, per_flip_flop = self.packing
        cells = per_lut * area.logic_cells + per_flip_flop * area.flip_flops
        return Area(cells, area.flip_flops, area.dsp, area.bram)

    def product(self, a_bits: int, b_bits: int) -> Area:
        """One `*` whose operands fit a DSP block."""
        if min(a_bits, b_bits) < self.dsp_least[0] or a_bits + b_bits < self.dsp_least[1]:
            return Area(2.5 * a_bits * b_bits)
        return Area(dsp=0.5 if max(a_bits, b_bits) <= self.half_dsp_bits else 1)

    @lru_cache(maxsize=1 << 14)  # noqa: B019 (there are few technologies)
    def rom(self, words: int, width: int) -> tuple[str, Area]:
        """The cheapest style for a ROM with an output register, and its area."""
        return self._cheapest(**self._rom_styles(words, width))

    def rom_slice(self, words: int, width: int) -> int:
        """The width of the slices of a ROM that is too large for one address register, or 0."""
        blocks = self.rom(words, width)[1].bram
        if not self.slow_wires or blocks <= 2 * _BLOCKS_PER_ADDRESS:
            return 0
        # Whole columns of the widest shape leave no block partly used.
        column = max(bits for _, bits in self.bram_shapes)
        bits = column * max(1, round(_BLOCKS_PER_ADDRESS * width / blocks / column))
        return bits if bits < width else 0

    def rom_saving(self, words: Sequence[int], width: int) -> Area:
        """What `rom` counts too much, because synthesis drops the columns that never change."""
        varying = reduce(or_, (word ^ words[0] for word in words)).bit_count()
        style, area = self.rom(len(words), width)
        return area + self._rom_styles(len(words), varying)[style] * -1

    @lru_cache(maxsize=1 << 14)  # noqa: B019
    def ram(self, words: int, width: int, style: str = "auto") -> tuple[str, Area]:
        """That `style`, or the cheapest, for a memory with a write port and a registered read."""
        styles = {
            "logic": Area(width * mux_cells(words) + words, width * (words + 1)),
            "block": _blocks(self.bram_shapes, words, width, True),
        }
        if self.lut_ram:
            banks, columns = ceil_div(words, self.lut_ram[0]), ceil_div(width, self.lut_ram[1])
            cells = banks * columns * self.lut_ram_cells + width * mux_cells(banks) + banks - 1
            styles["distributed"] = Area(cells, width)
            if banks == 1 and self.slow_wires:  # a block would save little, and answer late
                del styles["block"]
        return (style, styles[style]) if style in styles else self._cheapest(**styles)

    def _rom_styles(self, words: int, width: int) -> dict[str, Area]:
        if words == 1:
            return {"logic": Area()}
        bank = max(_LUT_WORDS, (1 << (words - 1).bit_length()) // _ROM_BANKS)
        banks = ceil_div(words, bank)
        columns, cells = float(width), banks * max(1, bank / WORDS_PER_CELL - 1.45)
        if banks == 1:
            # Few words allow few different columns, and equal ones are built once.
            patterns = 1 << words
            columns = (patterns - 2) * (1 - (1 - 1 / patterns) ** width)
        register = Area(flip_flops=width * (not self.ram_register))
        return {
            "logic": Area(cells + mux_cells(banks), banks + 1) * columns,
            "block": _blocks(self.bram_shapes, words, width, False) + register,
        }

    def _cheapest(self, **styles: Area) -> tuple[str, Area]:
        return min(styles.items(), key=lambda entry: self.prices.of(entry[1]))


@lru_cache(maxsize=4096)
def _blocks(shapes: tuple[tuple[int, int], ...], words: int, width: int, written: bool) -> Area:
    """The shape that Yosys picks, by its own costs. Banks of a ROM can share a block's columns."""
    block_cost = 256 if shapes[0][0] * shapes[0][1] > 4096 else 128
    options = []
    for depth, bits in shapes:
        banks = ceil_div(words, depth)
        blocks = banks * ceil_div(width, bits) if written else ceil_div(banks * width, bits)
        options.append((block_cost * blocks + width * (banks - 1), banks, blocks))
    _, banks, blocks = min(options)
    return Area(width * mux_cells(banks), (banks - 1).bit_length(), bram=blocks)


_SHAPES_OF_18_KBIT = ((16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36))

ECP5 = Technology(
    dsp_bits=(18, 18),
    bram_shapes=_SHAPES_OF_18_KBIT,
    lut_ram=(16, 4),
    lut_ram_cells=6,
    adder_cells=4.5,
    fullest_share=0.88,
    ram_register=True,
    slow_wires=True,
)

TECHNOLOGIES: Mapping[str, Technology] = {
    "ecp5": ECP5,
    # A flip-flop shares a cell only with the LUT that feeds it, so it is dear and fills the chip.
    "ice40": Technology(
        fabric=FABRICS["ice40"],
        dsp_bits=(16, 16),
        half_dsp_bits=8,
        dsp_least=(2, 11),
        bram_shapes=((2048, 2), (1024, 4), (512, 8), (256, 16)),
        lut_ram=None,
        adder_cells=-1,
        comparison_cells=1.6,
        packing=(1, 0.55),
        prices=Prices(flip_flop=0.5, dsp=60, bram=100),
    ),
    "gowin": Technology(
        fabric=FABRICS["gowin"],
        dsp_bits=(18, 18),
        half_dsp_bits=9,
        adder_cells=2.5,
        packing=(1.04, 0),
        bare_dsp=True,
        dsp_least=(4, 8),
        bram_shapes=_SHAPES_OF_18_KBIT,
        lut_ram=(16, 4),
        lut_ram_cells=6,
        prices=Prices(dsp=60),
    ),
    "xilinx7": Technology(
        fabric=FABRICS["xilinx7"],
        dsp_bits=(25, 18),
        dsp_least=(2, 9),
        bram_shapes=_SHAPES_OF_18_KBIT,
        lut_ram=(32, 6),
        lut_ram_cells=4,
    ),
    "cyclonev": Technology(
        fabric=FABRICS["cyclonev"],
        dsp_bits=(18, 18),
        dsp_least=(4, 8),
        bare_dsp=True,
        bram_shapes=((8192, 1), (4096, 2), (2048, 5), (1024, 10), (512, 20), (256, 40)),
        lut_ram=(32, 1),
        lut_ram_cells=1,
        prices=Prices(bram=120),
    ),
}
"""By family. A block RAM is 18 kbit on ECP5, Gowin and Xilinx, 10 on Cyclone V and 4 on iCE40."""
