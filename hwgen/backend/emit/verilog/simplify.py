"""Takes out what would only be filler: operations on constants, and bits that nothing reads."""

import operator
from collections.abc import Callable

from hwgen.backend.emit.verilog.netlist import (
    BITWISE,
    CHOICES,
    ORDERINGS,
    SOURCES,
    Bits,
    Netlist,
    Node,
    constant,
    resized,
    value_of,
)

_ARITHMETIC: dict[str, Callable[..., int]] = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "neg": operator.neg},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor, "~": operator.invert},
}
_COMPARISONS: dict[str, Callable[..., int]] = {
    **{"==": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
_NARROWING = {*_ARITHMETIC, *CHOICES, "<<"}


def simplify(netlist: Netlist) -> None:
    while True:
        _trim(netlist)
        nets: dict[int, int] = {}
        kept = []
        for node in netlist.nodes:
            if nets:
                node.inputs = [tuple(map(nets.get, bits, bits)) for bits in node.inputs]
            if (wiring := _as_wiring(node)) is None:
                kept.append(node)
            else:
                nets.update(zip(node.output, wiring, strict=True))
        if len(kept) == len(netlist.nodes):
            return
        netlist.nodes = kept
        netlist.replace(nets)


def _trim(netlist: Netlist) -> None:
    """Cuts each operation off above the highest bit that is read, and drops it if none is."""
    drivers = netlist.drivers()
    widths = {
        node: len(node.output) for node in netlist.nodes if node.kind in SOURCES and node.output
    }
    waiting = [bits for _, bits in netlist.ends()] + [bits for n in widths for bits in n.inputs]
    while waiting:
        nets = sorted(waiting.pop())  # so that each node is left with its highest
        for node, net in dict(zip(map(drivers.get, nets), nets, strict=True)).items():
            if node and net - node.output[0] >= widths.get(node, 0):
                narrows = node.kind in _NARROWING
                widths[node] = net - node.output[0] + 1 if narrows else len(node.output)
                waiting += _inputs_for(node, widths[node])
    netlist.nodes = [node for node in netlist.nodes if node in widths]
    for node, width in widths.items():
        if width < len(node.output):
            node.inputs, node.output = _inputs_for(node, width), node.output[:width]


def _inputs_for(node: Node, width: int) -> list[Bits]:
    if width == len(node.output):
        return node.inputs
    whole = 0 if node.kind in CHOICES else 1 if node.kind == "<<" else None
    return [bits if index == whole else bits[:width] for index, bits in enumerate(node.inputs)]


def _as_wiring(node: Node) -> Bits | None:
    """The node's output, if that takes no logic."""
    kind, width = node.kind, len(node.output)
    if kind in _ARITHMETIC:
        return _arithmetic(kind, node.inputs, width)
    if kind in _COMPARISONS:
        return _comparison(node)
    if kind in CHOICES:
        return _choice(node)
    if kind in ("all", "any"):
        neutral = int(kind == "all")
        node.inputs[0] = bits = tuple(dict.fromkeys(b for b in node.inputs[0] if b != neutral))
        return (1 - neutral,) if 1 - neutral in bits else None if bits[1:] else bits or (neutral,)
    if kind == "parity" and len(node.inputs[0]) < 2:
        return node.inputs[0] or (0,)
    if kind in ("<<", ">>", ">>>") and (distance := value_of(node.inputs[1])) is not None:
        bits, distance = node.inputs[0], min(distance, width)
        if kind == "<<":
            return resized((0,) * distance + bits, width)
        return resized(bits, width + distance, kind == ">>>")[distance:]
    return None


def _arithmetic(kind: str, operands: list[Bits], width: int) -> Bits | None:
    values = [value_of(bits) for bits in operands]
    if None not in values:
        return constant(_ARITHMETIC[kind](*values), width)
    if kind in "&|" and operands[0] == operands[1]:
        return operands[0]
    if kind == "-":
        return operands[0] if values[1] == 0 else None
    for value, other in zip(values, reversed(operands), strict=True):
        if value is None:
            continue
        if value == 0:
            return (0,) * width if kind in "&*" else other
        if kind == "*" and value.bit_count() == 1:
            return resized((0,) * (value.bit_length() - 1) + other, width)
        if kind in BITWISE[:2]:
            pairs = zip(other, constant(value, width), strict=True)
            return tuple(net if bit == (kind == "&") else bit for net, bit in pairs)
    return None


def _comparison(node: Node) -> Bits | None:
    compare, (left, right) = _COMPARISONS[node.kind], node.inputs
    if node.kind in ORDERINGS or max(left + right) < 2:
        lefts, rights = _extremes(left, node.signed), _extremes(right, node.signed)
        outcomes = {int(compare(a, b)) for a in lefts for b in rights}
        return tuple(outcomes) if len(outcomes) == 1 else None
    return left if right == (int(node.kind == "=="),) else None


def _extremes(bits: Bits, signed: bool) -> tuple[int, int]:
    weights = [1 << place for place in range(len(bits))]
    weights[-1] *= -1 if signed else 1
    fixed = sum(weight for weight, net in zip(weights, bits, strict=True) if net == 1)
    free = [weight for weight, net in zip(weights, bits, strict=True) if net > 1]
    return fixed + sum(w for w in free if w < 0), fixed + sum(w for w in free if w > 0)


def _choice(node: Node) -> Bits | None:
    selector, otherwise, *arms = node.inputs
    if all(arm == otherwise for arm in arms):
        return otherwise
    if (value := value_of(selector)) is not None:
        return dict(zip(node.matches or (1,), arms, strict=True)).get(value, otherwise)
    return selector if node.kind != "case" and (otherwise, *arms) == ((0,), (1,)) else None
