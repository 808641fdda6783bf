"""One module as nodes that drive numbered nets. Names are only labels on those nets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from typing import Any

Bits = tuple[int, ...]
"""Nets, lowest bit first. The nets 0 and 1 are the constants."""

BITWISE = ("&", "|", "^")
ORDERINGS = ("<", "<=", ">", ">=")
CHOICES = ("?", "if", "case")
"""Their inputs are a selector, the value if nothing matches, and a value for each match."""

SOURCES = ("input", "result", "register", "read")
"""What is not an expression: ports, the outputs of instances, registers and clocked reads."""


@dataclass(eq=False, slots=True)
class Node:
    """`kind` is a Verilog operator, "neg", "all", "any", "parity", "word", or a kind listed above.

    Operands are as wide as the output, apart from selectors and the distances of shifts. Those of a
    comparison are as wide as each other. A register's inputs are its clock and its next value. A
    clocked "read" of the memory `of` has a clock, an address and an enable, and a "word" only the
    address; `matches` has a 1 for each write that the read sees at once. A "result" is `of` an
    instance's port.
    """

    kind: str
    inputs: list[Bits]
    output: Bits
    signed: bool = False
    matches: tuple[int, ...] = ()
    of: str = ""


@dataclass(eq=False, slots=True)
class Label:
    name: str
    bits: Bits
    signed: bool = False
    attributes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Port:
    """`name` joins the path in the signature with `__`, as Amaranth does."""

    name: str
    is_input: bool
    signal: Any
    shape: Any


@dataclass(eq=False)
class Memory:
    """Each of the `writes` is a clock, an address, the data, and an enable for each bit.

    `contents` has the words at power-up, and is empty if they are all zero.
    """

    width: int
    depth: int
    attributes: dict[str, str]
    contents: tuple[int, ...] = ()
    writes: list[list[Bits]] = field(default_factory=list)


@dataclass(eq=False)
class Instance:
    name: str
    module: str
    ports: list[str]
    connections: list[Bits]


@dataclass(eq=False)
class Netlist:
    """`high` has the bits of registers that are 1 at power-up."""

    nodes: list[Node] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    ports: dict[str, Label] = field(default_factory=dict)
    memories: dict[str, Memory] = field(default_factory=dict)
    instances: list[Instance] = field(default_factory=list)
    high: set[int] = field(default_factory=set)
    nets: int = 2

    def new_bits(self, width: int) -> Bits:
        self.nets += width
        return tuple(range(self.nets - width, self.nets))

    def add(self, kind: str, inputs: list[Bits], width: int, matches: tuple[int, ...] = ()) -> Bits:
        self.nodes.append(Node(kind, inputs, self.new_bits(width), matches=matches))
        return self.nodes[-1].output

    def drivers(self) -> dict[int, Node]:
        return {net: node for node in self.nodes for net in node.output}

    def ends(self) -> Iterator[tuple[str, Bits]]:
        """What ports, instances and memories take, each with a name for it."""
        for name, port in self.ports.items():
            yield name, port.bits
        for instance in self.instances:
            for name, bits in zip(instance.ports, instance.connections, strict=True):
                yield f"{instance.name}__{name}", bits
        for name, memory in self.memories.items():
            for clock, address, data, enables in memory.writes:
                # A part with an enable of its own is a statement of its own.
                for enable, places in groupby(range(len(data)), enables.__getitem__):
                    part = tuple(data[place] for place in places)
                    used = clock, address, part, (enable,)
                    yield from ((f"{name}_write", bits) for bits in used)

    def connections(self) -> list[list[Bits]]:
        """The lists of what instances and the write ports of memories are connected to."""
        writes = [write for memory in self.memories.values() for write in memory.writes]
        return [instance.connections for instance in self.instances] + writes

    def replace(self, nets: dict[int, int]) -> None:
        """Makes all that reads a key of `nets` read its value."""
        source = without_chains(nets).get
        for values in [node.inputs for node in self.nodes] + self.connections():
            values[:] = [tuple(map(source, bits, bits)) for bits in values]
        for label in self.labels:
            label.bits = tuple(map(source, label.bits, label.bits))

    def identity(self) -> tuple[object, ...]:
        """Equal for netlists that give the same Verilog."""
        return (
            *[(n.kind, *n.inputs, n.output, n.signed, n.matches, n.of) for n in self.nodes],
            *[(n.name, n.bits, n.signed, *n.attributes.items()) for n in self.labels],
            *[(n.name, n.module, *n.ports, *n.connections) for n in self.instances],
            *[
                (name, m.width, m.depth, *m.attributes.items(), m.contents, *map(tuple, m.writes))
                for name, m in self.memories.items()
            ],
            frozenset(self.high),
        )


def replaced(bits: Bits, nets: Mapping[int, int]) -> Bits:
    return tuple(map(nets.get, bits, bits))


def without_chains(nets: dict[int, int]) -> dict[int, int]:
    """`nets`, but with values that are no keys. Each round halves the length of every chain."""
    for _ in range(len(nets).bit_length() + 1):
        if nets.keys().isdisjoint(nets.values()):
            return nets
        nets = dict(zip(nets, map(nets.get, nets.values(), nets.values()), strict=True))
    raise ValueError("A wire drives itself.")


@lru_cache(maxsize=1 << 12)
def constant(value: int, width: int) -> Bits:
    return tuple([value >> place & 1 for place in range(width)])


def value_of(bits: Bits, signed: bool = False) -> int | None:
    """None unless all bits are constants."""
    if max(bits, default=0) > 1:
        return None
    value = sum(bit << place for place, bit in enumerate(bits))
    return value - (bits[-1] << len(bits)) if signed and bits else value


def resized(bits: Bits, width: int, signed: bool = False) -> Bits:
    return bits[:width] + (bits[-1] if signed and bits else 0,) * (width - len(bits))


def shortened(bits: Bits, signed: bool) -> Bits:
    """Without the bits that only extend it."""
    width = len(bits)
    while width > 1 and bits[width - 1] == (bits[width - 2] if signed else 0):
        width -= 1
    return bits[:width]


def runs(bits: Bits, drivers: dict[int, Node]) -> Iterator[tuple[Bits, int]]:
    """`bits` as constants and as slices of one node, lowest first, each with how often it repeats.

    Only single bits repeat.
    """
    if bits and (whole := drivers.get(bits[0])) and whole.output == bits:
        yield bits, 1
        return
    start = 0
    while start < len(bits):
        first, end = bits[start], start + 1
        if first < 2:
            while end < len(bits) and bits[end] < 2:
                end += 1
        elif bits[end : end + 1] == (first,) or bits[start - 1 : start] == (first,):
            while end < len(bits) and bits[end] == first:
                end += 1
            yield (first,), end - start
            start = end
            continue
        else:
            last = min(len(bits), start + drivers[first].output[-1] - first + 1)
            while end < last and bits[end] == bits[end - 1] + 1:
                end += 1
        yield bits[start:end], 1
        start = end
