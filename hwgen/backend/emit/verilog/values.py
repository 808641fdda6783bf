"""Amaranth's values as nets, and the nodes that compute them."""

from collections.abc import Iterator, Mapping
from typing import Any

from amaranth.hdl import ClockSignal, Const, ResetSignal, Signal
from amaranth.hdl._ast import Concat, Operator, Part, Slice, SwitchValue

from hwgen.backend.emit.verilog.choices import Assignment, Process, Selection
from hwgen.backend.emit.verilog.netlist import (
    BITWISE,
    ORDERINGS,
    Bits,
    Netlist,
    Node,
    constant,
    resized,
    shortened,
)

_REDUCTIONS = {"b": "any", "r|": "any", "r&": "all", "r^": "parity"}
_EQUALITIES = ("==", "!=")

Number = tuple[Bits, bool]
"""Nets, and whether they are signed."""


class Values:
    """Each signal has nets of its own, since what drives it may be read later.

    `steps` wait until that is known. `used` gathers the signals of the fragment that is being read,
    which has the clock `domains`.
    """

    def __init__(self, netlist: Netlist) -> None:
        self._netlist = netlist
        self.signals: dict[int, tuple[Any, Bits, bool]] = {}
        self.steps: list[Node | Process] = []
        self.used: dict[int, Any] = {}
        self.domains: Mapping[str, Any] = {}
        self._inexact: set[Node] = set()

    def bits(self, value: Any) -> Bits:
        return self.number(value)[0]

    def number(self, value: Any) -> Number:
        kind = type(value)
        if kind is Signal:
            self.used[value.duid] = value
            if (known := self.signals.get(value.duid)) is None:
                shape = value.shape()
                known = value, self._netlist.new_bits(shape.width), shape.signed
                self.signals[value.duid] = known
            return known[1:]
        if kind is Slice:
            return self.number(value.value)[0][value.start : value.stop], False
        if kind is Operator:
            operands = [self.number(operand) for operand in value.operands]
            return (self._binary if operands[1:] else self._unary)(value.operator, *operands)
        if kind is Const:
            shape = value.shape()
            return constant(value.value, shape.width), shape.signed
        if kind is Concat:
            nets: list[int] = []
            for part in value.parts:
                nets += self.number(part)[0]
            return tuple(nets), False
        if kind is SwitchValue:
            return self._switch(value)
        if kind is Part:
            return self._part(value), False
        if kind is ClockSignal:
            return self.number(self.domains[value.domain].clk)
        if kind is ResetSignal:
            return self.number(self.domains[value.domain].rst)
        raise NotImplementedError(f"hwgen writes no Verilog for {value!r}.")

    def node(self, kind: str, inputs: list[Bits], width: int, signed: bool = False) -> Node:
        self.steps.append(node := Node(kind, inputs, self._netlist.new_bits(width), signed))
        return node

    def process(self, default: Bits, assignments: list[Assignment]) -> Bits:
        self.steps.append(
            step := Process(self._netlist.new_bits(len(default)), default, assignments)
        )
        return step.output

    def fields(self, form: Any, path: str) -> Iterator[tuple[str, Number]]:
        """The parts of a signal with a layout, which only its format still knows."""
        inner: Any = getattr(form, "_fields", ())
        for key, field in inner.items() if isinstance(inner, Mapping) else enumerate(inner):
            name = f"{path}.{key}" if isinstance(key, str) else f"{path}[{key}]"
            shown = [c[0] for c in getattr(field, "_chunks", ()) if not isinstance(c, str)]
            shown = [field._value] if hasattr(field, "_value") else shown
            if len(shown) == 1:
                yield name, self.number(shown[0])
                yield from self.fields(field, name)

    def narrow(self, node: Node) -> None:
        """Once the operands are known: finds whether they are extended with signs or with zeros,
        and drops what of that a comparison or a shift's distance does not need."""
        if node not in self._inexact:
            return
        kind, operands = node.kind, node.inputs
        if kind in ("neg", "<<"):
            node.signed = _has_sign(operands[0])
        elif kind in ("+", "-", "*", *_EQUALITIES):
            varying = [bits for bits in operands if max(bits, default=0) > 1]
            if len(varying) == 2:
                node.signed = any(len(b) > 1 and b[-1] == b[-2] != 0 for b in operands)
            else:
                node.signed = _has_sign(varying[0] if varying else operands[1])
        if kind in ("<<", ">>", ">>>"):
            operands[1] = shortened(operands[1], False) or (0,)
        elif kind in (*_EQUALITIES, *ORDERINGS):
            width = max(1, *(len(shortened(bits, node.signed)) for bits in operands))
            node.inputs = [resized(bits, width) for bits in operands]

    def _operation(self, kind: str, inputs: list[Bits], width: int, signed: bool = False) -> Bits:
        self._inexact.add(node := self.node(kind, inputs, width, signed))
        return node.output

    def _unary(self, operator: str, operand: Number) -> Number:
        bits, signed = operand
        if operator in ("s", "u"):
            return bits, operator == "s"
        if operator == "~":
            return self.node("~", [bits], len(bits)).output, signed
        if operator == "-":
            width = len(bits) + 1
            return self._operation("neg", [resized(bits, width, signed)], width), True
        return self.node(_REDUCTIONS[operator], [bits], 1).output, False

    def _binary(self, operator: str, left: Number, right: Number) -> Number:
        (a, a_signed), (b, b_signed) = left, right
        if operator == "<<":
            width = len(a) + 2 ** len(b) - 1
            return self._operation("<<", [resized(a, width, a_signed), b], width), a_signed
        if operator == ">>":
            return self._operation(">>>" if a_signed else ">>", [a, b], len(a), a_signed), a_signed
        width, signed = _common(left, right)
        width = len(a) + len(b) if operator == "*" else width + (operator in ("+", "-"))
        operands = [resized(a, width, a_signed), resized(b, width, b_signed)]
        if operator in BITWISE:
            return self.node(operator, operands, width).output, signed
        if operator in ("+", "-", "*"):
            return self._operation(operator, operands, width), signed or operator == "-"
        if operator in (*_EQUALITIES, *ORDERINGS):
            return self._operation(operator, operands, 1, signed), False
        raise NotImplementedError(f"hwgen writes no Verilog for the operator {operator}.")

    def _switch(self, value: Any) -> Number:
        selector, cases = self.bits(value.test), [patterns for patterns, _ in value.cases]
        is_mux = cases == [("0" * len(selector),), None]
        order = -1 if is_mux else 1
        numbers = [self.number(arm) for _, arm in value.cases[::order]][::order]
        width, signed = _common(*numbers)
        arms = [resized(bits, width, is_signed) for bits, is_signed in numbers]
        if is_mux:
            selector = selector if len(selector) == 1 else self.node("any", [selector], 1).output
            return self.node("?", [selector, *arms], width).output, signed
        selection = Selection(selector, cases)
        assignments = [Assignment(((selection, n),), 0, arm) for n, arm in enumerate(arms)]
        return self.process((0,) * width, assignments), signed

    def _part(self, value: Any) -> Bits:
        (bits, signed), offset = self.number(value.value), self.bits(value.offset)
        if value.stride > 1:
            width = len(offset) + value.stride.bit_length()
            factors = [resized(offset, width), constant(value.stride, width)]
            offset = self.node("*", factors, width).output
        width = max(value.width, len(bits))
        inputs = [resized(bits, width, signed), offset or (0,)]
        return self.node(">>", inputs, width, signed).output[: value.width]


def _common(*numbers: Number) -> tuple[int, bool]:
    """The shape that holds each of them."""
    signed = any(is_signed for _, is_signed in numbers)
    widths = [len(bits) + (signed and not is_signed) for bits, is_signed in numbers]
    return max(widths, default=0), signed


def _has_sign(bits: Bits) -> bool:
    return len(shortened(bits, True)) < len(shortened(bits, False))
