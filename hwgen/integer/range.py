"""A closed interval of integers, and the bits that it needs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Range:
    low: int
    high: int

    @property
    def signed(self) -> bool:
        return self.low < 0

    @property
    def bits(self) -> int:
        """The least width that holds every value: two's complement if any is negative."""
        if self.signed:
            return 1 + max((~self.low).bit_length(), max(self.high, 0).bit_length())
        return max(1, self.high.bit_length())

    def including(self, value: int) -> "Range":
        return Range(min(self.low, value), max(self.high, value))
