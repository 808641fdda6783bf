"""What an FPGA family offers, and what its resources are worth against each other."""

from collections.abc import Mapping
from dataclasses import dataclass

from hwgen.mapping.area import Area
from hwgen.mapping.layout import ceil_div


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


@dataclass(frozen=True, kw_only=True)
class Technology:
    """Memory shapes are (words, bits). A LUT RAM of `lut_ram` takes `lut_ram_cells`."""

    dsp_bits: int
    bram_shapes: tuple[tuple[int, int], ...]
    lut_ram: tuple[int, int] | None
    lut_ram_cells: int = 0
    prices: Prices = Prices()

    def rom(self, words: int, width: int) -> tuple[str, Area]:
        """The cheapest style for a ROM with an output register, and its area."""
        if words == 1:
            return "logic", Area()
        cells = (
            width * (1 << max(0, (words - 1).bit_length() - 4))
            if words > 4
            else min(width, 1 << words)
        )
        in_logic = Area(cells, flip_flops=2 * min(width, 1 << min(words, 16)))
        return self._cheapest(logic=in_logic, block=self._blocks(words, width) + Area(0, width))

    def ram(self, words: int, width: int) -> tuple[str, Area]:
        """The cheapest style for a memory with a write port and a registered read port."""
        styles = {
            "logic": Area(0.7 * width * (words - 1) + words, width * (words + 1)),
            "block": self._blocks(words, width),
        }
        if self.lut_ram:
            banks, columns = ceil_div(words, self.lut_ram[0]), ceil_div(width, self.lut_ram[1])
            cells = banks * columns * self.lut_ram_cells + (banks - 1) * (0.8 * width + 1)
            styles["distributed"] = Area(cells, width)
        return self._cheapest(**styles)

    def _blocks(self, words: int, width: int) -> Area:
        blocks, banks = min(
            (ceil_div(words, depth) * ceil_div(width, bits), ceil_div(words, depth))
            for depth, bits in self.bram_shapes
        )
        return Area(0.8 * width * (banks - 1), bram=blocks)

    def _cheapest(self, **styles: Area) -> tuple[str, Area]:
        return min(styles.items(), key=lambda entry: self.prices.of(entry[1]))


ECP5 = Technology(
    dsp_bits=18,
    bram_shapes=((16384, 1), (8192, 2), (4096, 4), (2048, 9), (1024, 18), (512, 36)),
    lut_ram=(16, 4),
    lut_ram_cells=6,
)

TECHNOLOGIES: Mapping[str, Technology] = {
    "ecp5": ECP5,
    "ice40": Technology(
        dsp_bits=16,
        bram_shapes=((2048, 2), (1024, 4), (512, 8), (256, 16)),
        lut_ram=None,
        prices=Prices(flip_flop=0.5, dsp=100, bram=100),
    ),
    "gowin": Technology(
        dsp_bits=18, bram_shapes=ECP5.bram_shapes, lut_ram=(16, 4), lut_ram_cells=6
    ),
    "xilinx7": Technology(
        dsp_bits=18, bram_shapes=ECP5.bram_shapes, lut_ram=(32, 6), lut_ram_cells=4
    ),
    "cyclonev": Technology(
        dsp_bits=18,
        bram_shapes=((8192, 1), (4096, 2), (2048, 5), (1024, 10), (512, 20), (256, 40)),
        lut_ram=(32, 20),
        lut_ram_cells=20,
        prices=Prices(bram=120),
    ),
}
"""By family. A block RAM is 18 kbit on ECP5, Gowin and Xilinx, 10 on Cyclone V and 4 on iCE40."""
