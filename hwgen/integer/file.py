"""A .hwg file that also holds the `Program`, so that a design outlives changes in lowering."""

from pathlib import Path

from hwgen.graph import Graph
from hwgen.graph.container import pack, read_section
from hwgen.graph.file import GRAPH_TYPES
from hwgen.integer.primitives import (
    Conv,
    Elementwise,
    Pool,
    Reduce,
    Reduction,
    Rescale,
    Reshape,
    Rounding,
)
from hwgen.integer.program import Port, Program, Value
from hwgen.integer.range import Range
from hwgen.integer.terms import Operation, Term

_PRIMITIVE_TYPES = (Conv, Pool, Reduce, Rescale, Reshape, Reduction, Rounding)
_FORMULA_TYPES = (Elementwise, Term, Operation)


def program_bytes(graph: Graph, program: Program) -> bytes:
    return pack({"graph": graph, "program": program})


def load_program(path: str | Path) -> Program:
    types = (*GRAPH_TYPES, *_PRIMITIVE_TYPES, *_FORMULA_TYPES, Program, Port, Value, Range)
    return read_section(path, "program", types)
