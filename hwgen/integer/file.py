"""A .hwg file that also holds the `Program`, so that a design outlives changes in lowering."""

import sys
from dataclasses import is_dataclass
from enum import Enum
from pathlib import Path

from hwgen.graph import Graph
from hwgen.graph.container import pack, read_section
from hwgen.graph.file import GRAPH_TYPES
from hwgen.integer import golden  # noqa: F401  (it imports every primitive)
from hwgen.integer.primitives import Primitive
from hwgen.integer.program import Port, Program, Value
from hwgen.integer.range import Range
from hwgen.integer.terms import Operation


def program_bytes(graph: Graph, program: Program) -> bytes:
    return pack({"graph": graph, "program": program})


def load_program(path: str | Path) -> Program:
    types = (*_primitive_types(), *GRAPH_TYPES, Program, Port, Value, Range, Operation)
    return read_section(path, "program", types)


def _primitive_types() -> list[type]:
    """The data types of the modules that define primitives."""
    modules = dict.fromkeys(kind.__module__ for kind in Primitive.__subclasses__())
    return [
        member
        for module in modules
        for member in vars(sys.modules[module]).values()
        if isinstance(member, type) and (is_dataclass(member) or issubclass(member, Enum))
    ]
