"""The steps of a program, grouped into the units that become stages."""

from collections.abc import Callable
from typing import Any

from hwgen.integer.primitives import (
    Concat,
    Conv,
    Cue,
    Decode,
    Elementwise,
    Encode,
    Gather,
    History,
    MatMul,
    Pool,
    Primitive,
    Rearrange,
    Recall,
    Reduce,
    Rescale,
    Reshape,
    Spread,
    Table,
    Threshold,
    TopK,
)
from hwgen.integer.program import Program
from hwgen.mapping.plan import Unit
from hwgen.mapping.units.accumulating import FINISHERS, AccumulatingUnit
from hwgen.mapping.units.coded_values import (
    CodedConvUnit,
    CodedPointwiseUnit,
    CodedPoolUnit,
    CodingUnit,
)
from hwgen.mapping.units.concat import ConcatUnit
from hwgen.mapping.units.conv import ConvUnit
from hwgen.mapping.units.elementwise import ElementwiseUnit
from hwgen.mapping.units.gather import GatherUnit
from hwgen.mapping.units.matmul import MatMulUnit
from hwgen.mapping.units.pointwise import PointwiseUnit
from hwgen.mapping.units.pool import PoolUnit
from hwgen.mapping.units.rearrange import RearrangeUnit
from hwgen.mapping.units.reduce import ReduceUnit
from hwgen.mapping.units.spread import SpreadUnit
from hwgen.mapping.units.state import CueUnit, HistoryUnit, RecallUnit
from hwgen.mapping.units.table import TableUnit
from hwgen.mapping.units.top_k import TopKUnit

UNITS: dict[type[Primitive], Callable[[Program, list[Any]], Unit]] = {
    Conv: ConvUnit,
    MatMul: MatMulUnit,
    Pool: PoolUnit,
    Reduce: ReduceUnit,
    TopK: TopKUnit,
    Rescale: PointwiseUnit,
    Threshold: PointwiseUnit,
    Table: TableUnit,
    Gather: GatherUnit,
    Rearrange: RearrangeUnit,
    Spread: SpreadUnit,
    Concat: ConcatUnit,
    Elementwise: ElementwiseUnit,
    Decode: CodingUnit,
    Encode: CodingUnit,
    Cue: CueUnit,
    History: HistoryUnit,
    Recall: RecallUnit,
}


_CODED: dict[type[Primitive], Callable[[Program, list[Any]], Unit]] = {
    Conv: CodedConvUnit,
    Pool: CodedPoolUnit,
    Rescale: CodedPointwiseUnit,
}
"""The units that can take in a `Decode` before their steps and an `Encode` after them."""


def form_units(program: Program, *, unrolled: bool = False) -> tuple[list[Unit], dict[str, str]]:
    """The units in running order, and for each value the one whose stream carries it.

    A step that accumulates takes in the step that finishes its sums, if nothing else reads them. A
    reshape needs no hardware. A window holds a minifloat's codes, unless it is to be `unrolled`.
    """
    readers = program.readers()
    carriers = {name: name for name in program.values}
    groups: dict[str, list[Primitive]] = {}
    for step in program.steps:
        source = step.inputs[0]
        before = groups.get(source, []) if len(readers[source]) == 1 else []
        if isinstance(step, Reshape):
            carriers[step.output] = carriers[source]
        elif before and _continues(before, step, unrolled):
            groups[step.output] = [*groups.pop(source), step]
        else:
            groups[step.output] = [step]
    return [_unit_of(program, steps) for steps in groups.values()], carriers


def _continues(before: list[Primitive], step: Primitive, unrolled: bool) -> bool:
    if isinstance(step, Encode):
        return any(type(first) in _CODED for first in _inner(before)[:1])
    if isinstance(before[-1], Decode):
        return type(step) in _CODED and not unrolled
    unit = UNITS[type(before[-1])]
    return type(step) in FINISHERS and isinstance(unit, type) and issubclass(unit, AccumulatingUnit)


def _inner(steps: list[Primitive]) -> list[Primitive]:
    return [step for step in steps if not isinstance(step, Decode | Encode)]


def _unit_of(program: Program, steps: list[Primitive]) -> Unit:
    inner = _inner(steps)
    if inner and len(inner) < len(steps):
        return _CODED[type(inner[0])](program, steps)
    return UNITS[type(steps[0])](program, steps)
