"""What a vector program counts with: numbers in slots, loops, and sums of multiples of those."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from hwgen.integer.range import Range


class Cell:
    """A number's place, which becomes a slot."""


@dataclass(frozen=True)
class Variable:
    """What `cell` holds at some point of a program."""

    cell: Cell
    range: Range


@dataclass(frozen=True, eq=False)
class Loop:
    """Loop number `key` of a program may be split into several, of which this is `level`."""

    key: int
    level: int
    count: int

    @property
    def range(self) -> Range:
        return Range(0, self.count - 1)


class SplitLoop(Exception):
    """The program would be simpler if `loop` were two, of which the inner has `inner` turns."""

    def __init__(self, loop: Loop, inner: int) -> None:
        self.loop, self.inner = loop, inner


@dataclass(frozen=True)
class Index:
    """`constant`, plus each loop's turn or each variable times its factor."""

    factors: Mapping[Loop | Variable, int] = field(default_factory=dict)
    constant: int = 0

    @classmethod
    def of(cls, variable: Variable) -> "Index":
        return cls({variable: 1})

    @property
    def range(self) -> Range:
        ends = [sorted((f * t.range.low, f * t.range.high)) for t, f in self.factors.items()]
        return Range(*(self.constant + sum(pair[end] for pair in ends) for end in (0, 1)))

    def __add__(self, other: "Index | int") -> "Index":
        if not isinstance(other, Index):
            return Index(self.factors, self.constant + int(other))
        sums = {**self.factors}
        for term, factor in other.factors.items():
            sums[term] = sums.get(term, 0) + factor
        return Index({t: f for t, f in sums.items() if f}, self.constant + other.constant)

    def __mul__(self, times: int) -> "Index":
        factors = {term: factor * int(times) for term, factor in self.factors.items() if times}
        return Index(factors, self.constant * int(times))

    def divided(self, divisor: int) -> tuple["Index", "Index"]:
        """A quotient, and a rest that is never negative but may reach the divisor.

        Raises `SplitLoop` if that would help to keep the rest below it.
        """
        wholes = {t: abs(f) // divisor * (1 if f > 0 else -1) for t, f in self.factors.items()}
        quotient = Index({term: whole for term, whole in wholes.items() if whole})
        quotient += (self + quotient * -divisor).range.low // divisor
        rest = self + quotient * -divisor
        if rest.range.high >= divisor:
            for term, factor in rest.factors.items():
                inner, left_over = divmod(divisor, abs(factor))
                splits = isinstance(term, Loop) and term.count > inner and not term.count % inner
                if isinstance(term, Loop) and splits and not left_over:
                    raise SplitLoop(term, inner)
        return quotient, rest
