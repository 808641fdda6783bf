"""Puts two products of 8×8 bits into one DSP block of an iCE40. Yosys gives each a whole block.

The blocks also take in the flip-flops before and after the products. Every signal outside the
blocks keeps its value in every cycle, once the first clock edges have passed.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from .editing import Editor, Net

_SMALL = "t:$mul r:A_WIDTH<=8 %i r:B_WIDTH<=8 %i"
KEEP_PRODUCTS_BARE = (
    f"wreduce t:$mul; opt_clean; setattr -set keep 1 {_SMALL} %x1:+[A,B,Y] w:* %i %a"
)
"""For Yosys, which would else move registers and adders into their blocks."""

_BLOCK, _FLIP_FLOP = "SB_MAC16", "SB_DFF"
_HALF = 8
_PRODUCT_SELECT, _HALF_SELECT = 3, 2
_CONTROLS = ("IRST", "ORST", "OLOAD", "ADDSUB", "OHOLD")
_IDLE = [f"{port}HOLD" for port in "ABCD"] + [c + s for c in _CONTROLS for s in ("TOP", "BOT")]


@dataclass(frozen=True)
class _Product:
    """`clocks` has that of the flip-flops on each of A, B and O, or None where there are none."""

    name: str
    signed: bool
    nets: dict[str, list[Net]]
    clocks: dict[str, Net]


def share_blocks(netlist: Editor) -> None:
    by_sign: dict[bool, list[_Product]] = defaultdict(list)
    for name in netlist.of_type(_BLOCK):
        if product := _small_product(netlist, name):
            by_sign[product.signed].append(product)
    for products in by_sign.values():
        products.sort(key=lambda product: str(product.clocks))
        for first in range(0, len(products), 2):
            _join(netlist, [product.name for product in products[first : first + 2]])


def _small_product(netlist: Editor, name: str) -> _Product | None:
    cell = netlist.cells[name]
    settings = {key: int(value, 2) for key, value in cell["parameters"].items()}
    ports = cell["connections"]
    if (
        any(value for key, value in settings.items() if "REG" in key)
        or {settings[f"{side}OUTPUT_SELECT"] for side in ("TOP", "BOT")} != {_PRODUCT_SELECT}
        or any(netlist.readers[net] for net in ports["O"][2 * _HALF :])
    ):
        return None
    # The low 16 bits of a product do not depend on how the block reads the top bits.
    signed = all(len(set(ports[port][_HALF - 1 :])) == 1 for port in "AB")
    if not signed and any(set(ports[port][_HALF:]) != {"0"} for port in "AB"):
        return None
    nets = {"A": ports["A"][:_HALF], "B": ports["B"][:_HALF], "O": ports["O"][: 2 * _HALF]}
    before = {
        port: [netlist.drivers.get(net, "") for net in nets[port] if isinstance(net, int)]
        for port in "AB"
    }
    after = [_only_reader(netlist, net) for net in nets["O"] if netlist.readers[net]]
    clocks = {port: _clock(netlist, cells) for port, cells in {**before, "O": after}.items()}
    return _Product(name, signed, nets, clocks)


def _only_reader(netlist: Editor, net: Net) -> str:
    (name, port), *others = netlist.readers[net]
    return name if port == "D" and not others else ""


def _clock(netlist: Editor, cells: list[str]) -> Net:
    """If they are all flip-flops without an enable or a reset."""
    clocks = {netlist.net(n, "C") if netlist.kind(n) == _FLIP_FLOP else None for n in cells}
    return clocks.pop() if len(clocks) == 1 else None


def _join(netlist: Editor, names: list[str]) -> None:
    """They are looked at anew, since another block may have taken in some of their flip-flops."""
    products = [product for name in names if (product := _small_product(netlist, name))]
    clock = next((net for net in products[0].clocks.values() if net is not None), "0")
    inside = {port: all(one.clocks[port] == clock for one in products) for port in "ABO"}
    # One flip-flop cannot be both after one of the products and before the other.
    read = {netlist.drivers.get(net) for one in products for port in "AB" for net in one.nets[port]}
    outputs = (net for one in products for net in one.nets["O"])
    inside["O"] &= all(name not in read for net in outputs for name, _ in netlist.readers[net])
    for name in names:
        netlist.remove(name)
    inputs = {port: [net for one in products for net in one.nets[port]] for port in "AB"}
    results = [net for one in products for net in one.nets["O"]]
    spared = set()
    for port in (port for port in "AB" if inside[port]):
        sources = [netlist.drivers.get(net) for net in inputs[port]]
        spared |= {source for source in sources if source}
        inputs[port] = [
            netlist.net(source, "D") if source else net
            for source, net in zip(sources, inputs[port], strict=True)
        ]
    for index, net in enumerate(results if inside["O"] else ()):
        for name, _ in list(netlist.readers[net]):
            results[index] = netlist.net(name, "Q")
            netlist.remove(name)
    results += [netlist.new_net() for _ in range(4 * _HALF - len(results))]
    operands = {port: (inputs.get(port, []) + ["0"] * 16)[:16] for port in "ABCD"}
    controls = {**dict.fromkeys(_IDLE, "0"), "CE": "1", "CLK": clock}
    settings = _settings(inside, signed=products[0].signed)
    netlist.add(names[0], _BLOCK, settings, operands | controls, {"O": results})
    for name in spared & netlist.cells.keys():
        if not netlist.readers[netlist.net(name, "Q")]:
            netlist.remove(name)


def _settings(inside: dict[str, bool], *, signed: bool) -> dict[str, str]:
    flags = {"MODE_8x8": True, "A_SIGNED": signed, "B_SIGNED": signed}
    flags |= {"A_REG": inside["A"], "B_REG": inside["B"], "PIPELINE_16x16_MULT_REG1": inside["O"]}
    settings = {key: f"{flag:b}" for key, flag in flags.items()}
    for side in "TOP", "BOT":
        settings[f"{side}_8x8_MULT_REG"] = f"{inside['O']:b}"
        settings[f"{side}OUTPUT_SELECT"] = f"{_HALF_SELECT:02b}"
        settings |= {f"{side}ADDSUB_LOWERINPUT": "01", f"{side}ADDSUB_UPPERINPUT": "1"}
    return settings
