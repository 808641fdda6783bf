"""The constants that depend on the clock: the PLL's dividers, and the length of a bit on the link.

None of them shapes the logic or the routing, since each bit of the length gets a look-up table of
its own. So a routed design can take other values, and with them the clock that it has reached.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .editing import Editor
from .errors import FlowError

SETTING_MARK = "hwgen_setting"
"""An attribute of a module whose one output is such a constant."""

_DIVIDERS = re.compile(
    r"CLK(I|OP|OS2?)_(DIV|[CF]PHASE)|DIV[RFQ]|FILTER_RANGE|((I|FB|O)DIV|PSDA)_SEL"
)
_PLL = re.compile(r"EHXPLLL|SB_PLL40_\w+|rPLL")
_WITHOUT_EFFECT = re.compile(r"src|FREQUENCY_PIN_\w+")
_TABLE = re.compile(r"(LUT_)?INIT(VAL)?")

Values = dict[str, dict[str, int]]
"""By the name of a cell, the number for each parameter that matches a pattern."""


class Lut(NamedTuple):
    """A family's look-up table of four inputs."""

    kind: str
    parameter: str
    inputs: str
    output: str


class Change(NamedTuple):
    site: str
    parameter: str
    number: int


def read_settings(wrapper: dict[str, Any], top: str) -> tuple[Values, str]:
    """From the flat, unmapped logic around the core: the constants, and a digest of the rest."""
    module = wrapper["modules"][top]
    values: Values = {}
    for name, levels in _constants(wrapper, top).items():
        module["cells"][name]["type"] = SETTING_MARK
        values |= {
            _bit_name(name, bit): {_TABLE.pattern: 0xFFFF * level}
            for bit, level in enumerate(levels)
        }
    for name, cell in module["cells"].items():
        if _PLL.fullmatch(cell["type"]):
            dividers = list(filter(_DIVIDERS.fullmatch, cell["parameters"]))
            values[name] = {key: int(cell["parameters"].pop(key), 2) for key in dividers}
    for part in (module, *module["cells"].values(), *module["netnames"].values()):
        attributes = part["attributes"].items()
        part["attributes"] = {k: v for k, v in attributes if not _WITHOUT_EFFECT.search(k)}
    return values, hashlib.sha256(json.dumps(module).encode()).hexdigest()


def hold_in_luts(netlist: dict[str, Any], top: str, editor: Editor, lut: Lut) -> None:
    """Replaces each marked module, which synthesis has kept whole."""
    inputs = dict.fromkeys(lut.inputs.split(), "0")
    for name, levels in _constants(netlist, top).items():
        cell = editor.cells[name]
        editor.remove(name)
        netlist["modules"].pop(cell["type"], None)
        [nets] = cell["connections"].values()
        for bit, net in enumerate(nets):
            table = {lut.parameter: str(levels[bit]) * 16}
            editor.add(_bit_name(name, bit), lut.kind, table, inputs, {lut.output: net})


def apply_settings(routed: dict[str, Any], values: Values) -> list[Change]:
    """Changes nextpnr's netlist, in which a cell's name may have gained a suffix."""
    [module] = routed["modules"].values()
    cells, changes = module["cells"], []
    for name, numbers in values.items():
        found = [cells[name + end] for end in ("", "_LC", "_PLL") if name + end in cells]
        for pattern, number in numbers.items():
            matches = re.compile(pattern).fullmatch
            places = [(cell, key) for cell in found for key in cell["parameters"] if matches(key)]
            if len(places) != 1:
                raise _lost(name)
            [(cell, key)] = places
            old = cell["parameters"][key]
            if int(old, 2) != number:
                digits = old.rstrip()  # a space marks digits that are text
                cell["parameters"][key] = f"{number:0{len(digits)}b}{old[len(digits) :]}"
                changes.append(Change(cell["attributes"]["NEXTPNR_BEL"], key, number))
    return changes


def edit_ecp5_configuration(text: str, changes: list[Change]) -> str:
    """nextpnr cannot write it anew: reading its own netlist, it forgets to tie unused pins."""
    for site, parameter, number in changes:
        x, y, part = site.split("/")
        tile = f"R{y[1:]}C{x[1:]}"
        if part.startswith("SLICE"):
            section, word = rf"\.tile {tile}:PLC2", f"{part}.INIT"
        else:
            section, word = r"\.tile_group .*:PLL\d_" + part[-2:] + ".*", parameter
            number -= parameter.endswith("_DIV")
        pattern = rf"^{section}\n(?:.+\n)*?word: {re.escape(word)} ([01]+)$"
        found = re.search(pattern, text, re.MULTILINE)
        if not found:
            raise _lost(f"{parameter} at {site}")
        text = f"{text[: found.start(1)]}{number:0{len(found[1])}b}{text[found.end(1) :]}"
    return text


def _lost(what: str) -> FlowError:
    return FlowError(
        f"The routed design has lost {what}, which sets the clock. Emit the design with --clock."
    )


def _constants(netlist: Mapping[str, Any], top: str) -> dict[str, list[int]]:
    modules = netlist["modules"]
    return {
        name: [int(bit == "1") for port in module["ports"].values() for bit in port["bits"]]
        for name, cell in modules[top]["cells"].items()
        if (module := modules.get(cell["type"])) and SETTING_MARK in module["attributes"]
    }


def _bit_name(cell: str, bit: int) -> str:
    return f"{cell}.bit{bit}"
