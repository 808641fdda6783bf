"""Spreads pieces over a grid, like charges that repel each other while wires hold them together.

This is the electrostatic method of ePlace (Lu and others, 2015). The charges start weak, so that
the wires first decide the order of the whole, and grow until no part of the grid is too full.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import fft, sparse

_STEP, _MOMENTUM = 0.6, 0.93


class Demand:
    """The share of a tile's sites of one kind that each point takes. Tiles are filled to `fill`."""

    def __init__(self, areas: np.ndarray, shape: tuple[int, int], fill: float) -> None:
        self.points = np.flatnonzero(areas)
        self.areas, self._shape = areas[self.points], shape
        self._fill = max(fill, 1.04 * self.areas.sum() / (shape[0] * shape[1]))
        across, down = (2 - 2 * np.cos(np.pi * np.arange(size) / size) for size in shape)
        self._stiffness = across[:, None] + down
        self._stiffness[0, 0] = np.inf
        self.overflow = 1.0
        """The share of the demand that lies in tiles beyond their fill."""

    def push(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The force on each of the `points`, and how fast it changes as they move."""
        (columns, rows), own = self._shape, places[:, self.points]
        corner = np.minimum(own.astype(int), [[columns - 2], [rows - 2]])
        (right, low), first = own - corner, corner[0] * rows + corner[1]
        tiles = first + np.array([[0], [1], [rows], [rows + 1]])
        left, high = (1 - right) * self.areas, 1 - low
        right = right * self.areas
        parts = np.stack([left * high, left * low, right * high, right * low])
        density = np.bincount(tiles.ravel(), parts.ravel(), columns * rows)
        excess, room = np.maximum(density - self._fill, 0), np.maximum(self._fill - density, 0)
        self.overflow = excess.sum() / self.areas.sum()
        # Free room attracts only as much as there is to move, so that a small design stays close.
        charge = (excess - room * excess.sum() / room.sum()).reshape(self._shape)
        potential = fft.idctn(fft.dctn(charge) / self._stiffness)
        slopes = (slope.ravel() for slope in np.gradient(potential))
        force = np.stack([-np.einsum("ij,ij->j", slope[tiles], parts) for slope in slopes])
        return force, self.areas * np.maximum(density[first], 1)


class Spreader:
    """A piece has points, which lie `offsets` to the right of it. Wires join two points each.

    `places` has the column and the row of each piece, and only those that are `free` move.
    """

    def __init__(
        self,
        owners: np.ndarray,
        offsets: np.ndarray,
        ends: np.ndarray,
        demands: Sequence[Demand],
        shape: tuple[int, int],
        seed: int,
    ) -> None:
        pieces, self._shape = owners.max() + 1, shape
        self._owners, self._offsets, self.demands = owners, offsets, demands
        drivers, readers = (
            sparse.csr_array(
                (np.ones(len(end)), owners[end], range(len(end) + 1)), (len(end), pieces)
            )
            for end in ends
        )
        self._spans = readers - drivers
        self._spans.eliminate_zeros()
        self._pulls = self._spans.T.tocsr()
        self._touches = abs(self._pulls)
        self._inner = offsets[ends[1]] - offsets[ends[0]]
        self._last = np.repeat(np.array(shape, float)[:, None] - 1, pieces, axis=1)
        np.minimum.at(self._last[0], owners, shape[0] - 1 - offsets)
        self.places = self._last / 2 + np.random.default_rng(seed).normal(0, 0.5, (2, pieces))
        self.free = np.ones(pieces, bool)
        self._before = self.places.copy()

    def spans(self) -> np.ndarray:
        """How far each wire goes across and down."""
        across, down = (self._spans @ axis for axis in self.places)
        return np.stack([across + self._inner, down])

    def balance(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each piece, the mean of where its wires lead, and the sum of their weights."""
        total = self._touches @ weights + 1e-9
        pulls = np.stack([self._pulls @ (weights * span) for span in self.spans()])
        return self.places - pulls / total, total

    def step(self, weights: np.ndarray, charge: float, softness: float) -> None:
        """Wires shorter than about `softness` pull less than their `weights`."""
        spans = self.spans()
        springs = weights / np.sqrt(spans * spans + softness**2)
        force = -np.stack([self._pulls @ pull for pull in springs * spans])
        stiffness = np.stack([self._touches @ spring for spring in springs])
        points = self.places[:, self._owners]
        points[0] += self._offsets
        points = np.clip(points, 0, np.array(self._shape)[:, None] - 1)
        for demand in self.demands:
            owners, pieces = self._owners[demand.points], len(self.free)
            pushes, change = demand.push(points)
            force += charge * np.stack([np.bincount(owners, push, pieces) for push in pushes])
            stiffness += charge * np.bincount(owners, change, pieces)
        moved = self.places + _STEP * force / (stiffness + 1e-6)
        ahead = np.clip(moved + _MOMENTUM * (moved - self._before), 0, self._last)
        self._before, self.places = moved, np.where(self.free, ahead, self.places)

    def move(self, pieces: np.ndarray, places: np.ndarray) -> None:
        """Without giving them speed."""
        self._before[:, pieces] += places - self.places[:, pieces]
        self.places[:, pieces] = places
