"""Assignments under conditions, as trees of choices."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from hwgen.backend.emit.verilog.netlist import Bits, Netlist, replaced


@dataclass(eq=False)
class Selection:
    """The first case applies in which a pattern matches. A pattern has the highest bit first, and
    `-` for any value. A case of None always applies."""

    selector: Bits
    cases: Sequence[Sequence[str] | None]


Conditions = tuple[tuple[Selection, int], ...]
"""A case of each selection, the outermost first."""


class Assignment(NamedTuple):
    conditions: Conditions
    start: int
    bits: Bits


@dataclass(eq=False)
class Process:
    """`output` is `default`, but for what the last assignment that applies says of each bit."""

    output: Bits
    default: Bits
    assignments: Sequence[Assignment]

    def add_to(self, netlist: Netlist, sources: Mapping[int, int]) -> Bits:
        """Gives what drives `output`. `sources` shows which nets are the same."""
        ends = {end for _, start, bits in self.assignments for end in (start, start + len(bits))}
        cuts = sorted({0, len(self.output), *ends})
        pieces: list[list[Assignment]] = [[] for _ in cuts[1:]]
        for conditions, start, bits in self.assignments:
            bits = replaced(bits, sources)
            for n in range(bisect_left(cuts, start), bisect_left(cuts, start + len(bits))):
                part = bits[cuts[n] - start : cuts[n + 1] - start]
                pieces[n].append(Assignment(conditions, 0, part))
        tree, default = _Tree(netlist, sources), replaced(self.default, sources)
        result: list[int] = []
        for (low, high), assignments in zip(pairwise(cuts), pieces, strict=True):
            result += tree.after(assignments, 0, default[low:high])
        return tuple(result)


class _Tree(NamedTuple):
    netlist: Netlist
    sources: Mapping[int, int]

    def after(self, assignments: Sequence[Assignment], depth: int, value: Bits) -> Bits:
        """What was `value` before the assignments, whose first `depth` conditions hold."""

        def selection_of(assignment: Assignment) -> Selection | None:
            return assignment.conditions[depth][0] if assignment.conditions[depth:] else None

        for selection, group in groupby(assignments, selection_of):
            if selection is None:
                *_, (_, _, value) = group
                continue
            cases = groupby(group, lambda assignment: assignment.conditions[depth][1])
            values = {case: self.after(list(inner), depth + 1, value) for case, inner in cases}
            value = self._selected(selection, values, value)
        return value

    def _selected(self, selection: Selection, values: Mapping[int, Bits], before: Bits) -> Bits:
        selector, otherwise, width = replaced(selection.selector, self.sources), before, len(before)
        arms: dict[str, Bits] = {}
        for case, patterns in enumerate(selection.cases):
            value = values.get(case, before)
            if patterns is None or not all(pattern.strip("-") for pattern in patterns):
                otherwise = value
                break
            for pattern in patterns:
                arms.setdefault(pattern, value)
        if len(selector) > 1 and not any("-" in pattern for pattern in arms):
            taken = {int(p, 2): value for p, value in arms.items() if value != otherwise}
            inputs = [selector, otherwise, *taken.values()]
            return self.netlist.add("case", inputs, width, tuple(taken))
        for pattern, value in reversed(arms.items()):
            if value != otherwise:
                digits = pattern[::-1]
                tested = tuple(n for n, digit in zip(selector, digits, strict=True) if digit != "-")
                wanted = tuple(map(int, digits.replace("-", "")))
                if wanted != (1,):
                    tested = self.netlist.add("==", [tested, wanted], 1)
                otherwise = self.netlist.add("if", [tested, otherwise, value], width)
        return otherwise
