"""Winograd's minimal filters along a row, exact in integers.

A tile of `pixels` outputs of a kernel with `columns` reads `pixels + columns - 1` inputs, and takes
only as many products. Inputs and weights are first combined as polynomials at that many points:
0, 1, -1, then 2 and -2, and infinity. The products are combined into `scale` times the outputs.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hwgen.gateware.tiles import Network


@dataclass(frozen=True)
class _Points:
    """The finite `points`, and what the `inputs` network makes of their factors.

    The product at each point, infinity last, is worth a `share` of `scale`. The outputs' network
    applies the powers of two in it, and the weights take the rest.
    """

    points: tuple[int, ...]
    inputs: Network
    scale: int
    shares: tuple[int, ...]


_FOUR = _Points(
    points=(0, 1, -1),
    inputs=((((0, 1), (2, -1)), ((1, 1), (2, 1)), ((2, 1), (1, -1)), ((3, 1), (1, -1))),),
    scale=2,
    shares=(2, 1, 1, 2),
)

_SIX = _Points(
    points=(0, 1, -1, 2, -2),
    inputs=(
        (
            *(((0, 1), (2, -1)), ((4, 1), (2, -4)), ((3, 1), (1, -4))),
            *(((4, 1), (2, -1)), ((3, 1), (1, -1)), ((5, 1), (3, -1))),
        ),
        (
            *(((0, 4), (3, 1)), ((1, 1), (2, 1)), ((1, 1), (2, -1))),
            *(((3, 1), (4, 2)), ((3, 1), (4, -2)), ((5, 1), (4, -4))),
        ),
    ),
    scale=-24,
    shares=(-6, 4, 4, -1, -1, -24),
)

_BY_COUNT = {4: _FOUR, 6: _SIX}


def tile_sizes(columns: int) -> list[int]:
    """The pixels that a tile can have, for a kernel with so many columns."""
    return [count + 1 - columns for count in _BY_COUNT if 1 < columns < count]


class Tile:
    def __init__(self, pixels: int, columns: int) -> None:
        self.pixels, self.places = pixels, pixels + columns - 1
        self._columns, self._own = columns, _BY_COUNT[self.places]
        self.inputs, self.scale = self._own.inputs, self._own.scale
        self._twos = [share & -share for share in self._own.shares]

    def weights(self, kernels: np.ndarray) -> np.ndarray:
        """(outputs, rows, columns, inputs) as (places, outputs, rows, inputs)."""
        odd = np.array(self._own.shares) // self._twos
        return np.einsum("cp,orci->pori", self._powers(self._columns) * odd, kernels)

    @cached_property
    def output_matrix(self) -> np.ndarray:
        """(pixels, places)."""
        return self._powers(self.pixels) * self._twos

    @cached_property
    def outputs(self) -> Network:
        """First the sum and the difference at each pair of opposite points, then the pixels."""
        last = self.places - 1
        pairs = [((n, 1), (n + 1, sign)) for n in range(1, last, 2) for sign in (1, -1)]
        levels = [[((0, 1),), *pairs, ((last, 1),)]]
        pixels = [
            [
                (n + (0 < n < last and pixel % 2), int(row[n]))
                for n in (0, *range(1, last, 2), last)
                if row[n]
            ]
            for pixel, row in enumerate(self.output_matrix)
        ]
        while len(levels) == 1 or len(levels[-1]) > self.pixels:
            levels.append([])
            for addends in pixels:
                nodes = [tuple(addends[n : n + 2]) for n in range(0, len(addends), 2)]
                addends[:] = [(len(levels[-1]) + n, 1) for n in range(len(nodes))]
                levels[-1] += nodes
        return tuple(map(tuple, levels))

    def _powers(self, count: int) -> np.ndarray:
        """(count, places). At infinity, only the highest power is left."""
        powers = np.arange(count)[:, None]
        return np.hstack([np.array(self._own.points) ** powers, powers == count - 1])
