"""Where the values of a formula come from. Both cores that compute formulas take these."""

from dataclasses import dataclass
from typing import Any

from amaranth import Shape

from hwgen.gateware.rom import RomPort
from hwgen.gateware.streams import split_lanes


@dataclass(frozen=True)
class Number:
    value: int


@dataclass(frozen=True)
class Input:
    """`lanes` values in the payload, from bit `low` on."""

    shape: Shape
    lanes: int
    low: int

    def values(self, payload: Any) -> list[Any]:
        return split_lanes(payload[self.low :][: self.lanes * self.shape.width], self.shape)


@dataclass(frozen=True)
class Constants:
    """A memory on `port` with `lanes` values in each word. A word serves `repeats` beats."""

    shape: Shape
    lanes: int
    port: str
    words: int
    repeats: int

    @property
    def signature(self) -> RomPort:
        return RomPort(words=self.words, width=self.lanes * self.shape.width)


@dataclass(frozen=True)
class Lookup:
    """A table that a value addresses. Each lane has its own memory, on one of `ports`."""

    shape: Shape
    ports: tuple[str, ...]
    words: int

    @property
    def signature(self) -> RomPort:
        return RomPort(words=self.words, width=self.shape.width)
