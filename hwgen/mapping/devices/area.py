"""Amounts of FPGA resources."""

from dataclasses import dataclass


@dataclass(frozen=True, init=False)
class Area:
    logic_cells: float = 0
    flip_flops: float = 0
    dsp: float = 0
    bram: float = 0

    def __init__(
        self, logic_cells: float = 0, flip_flops: float = 0, dsp: float = 0, bram: float = 0
    ) -> None:
        # A search makes a million of these, and a frozen class's own way takes twice as long.
        own = self.__dict__
        own["logic_cells"], own["flip_flops"] = logic_cells, flip_flops
        own["dsp"], own["bram"] = dsp, bram

    def __add__(self, other: "Area") -> "Area":
        return Area(
            self.logic_cells + other.logic_cells,
            self.flip_flops + other.flip_flops,
            self.dsp + other.dsp,
            self.bram + other.bram,
        )

    def __mul__(self, count: float) -> "Area":
        return Area(
            self.logic_cells * count, self.flip_flops * count, self.dsp * count, self.bram * count
        )
