"""Where faults can be planted in an emitted folder, and how.

These are no sites: logic that leads to no port, power-up values, indices, port connections and ROM
modules; `+` and `-` of a literal zero or with a one-bit result; the spare low bit of a sum; and for
width, signals with several assignments, and top bits that are a literal or a repeated sign.

Nothing here knows the vectors or the result of a simulation.
"""

import random
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from faults_verilog import Expression, Module

KINDS = ("operator", "constant", "width", "handshake")
SWITCH_FILE = "planted.hex"

_SWAPS = {
    **{"+": "-", "-": "+", "*": "+", "&": "|", "|": "&", "^": "|", "&&": "||", "||": "&&"},
    **{"==": "!=", "!=": "==", "<": "<=", "<=": "<", ">": ">=", ">=": ">"},
    **{">>": "<<", "<<": ">>", ">>>": "<<<", "~": "", "!": ""},
}
_OPERATOR = re.compile(r"(?<![\w\]:\[])(?:[<>]{2,3}|[<>=!]=|&&|\|\||[-+*&|^<>~!])")
_ZERO_OPERAND = re.compile(r"[-+] (\$signed\()?\d+'[hd]0+\)?$")
_LITERAL = re.compile(r"(\d+)'(s?)([hdb])([0-9a-fA-F]+)")
_BASES = {"h": 16, "d": 10, "b": 2}
_SPARE_BITS = re.compile(r"\{.*1'd0\} [-+] \{.*1'd0\}")
_HANDSHAKE = re.compile(r"\b(\w*(valid|ready)|room|permit|enable)\b")
_EXTENDED = re.compile(r"\{ ?(\d+'|\{\d+\{|(\w+)(\[\d+\]), \2\b)|\d+'\w+$")
_ROM = re.compile(r'\.WIDTH\((\d+)\), \.DEPTH\((\d+)\).*\.FILE\("(.+?)"\)')


@dataclass(frozen=True)
class Fault:
    """In `file`, `new` takes the place of `old` at `start`. In Verilog, it has `width` bits."""

    kind: str
    file: str
    start: int
    old: str
    new: str
    width: int = 0
    target: str | None = None

    @property
    def in_memory(self) -> bool:
        return self.file.startswith("mem/")

    def applied(self, text: str) -> str:
        return text[: self.start] + self.new + text[self.start + len(self.old) :]


def choose_faults(folder: Path, per_kind: int, chance: random.Random) -> list[Fault]:
    """Each site of a kind is as likely as any other. Half the constants are memory bits."""
    sites = defaultdict(list)
    for path in sorted(folder.glob("rtl/*.v")):
        if "_rom_" not in path.name:
            module = Module(path.read_text("utf-8"))
            for found in module.live_expressions():
                file, width = f"rtl/{path.name}", module.width(found)
                for kind, new in _edits(module, found, chance):
                    fault = Fault(kind, file, found.start, found.text, new, width, found.target)
                    sites[kind].append(fault)
    bits = list(_memory_faults(folder, per_kind // 2, chance))
    counts = dict.fromkeys(KINDS, per_kind) | {"constant": per_kind - len(bits)}
    return bits + [fault for kind in KINDS for fault in chance.sample(sites[kind], counts[kind])]


def _edits(module: Module, found: Expression, chance: random.Random) -> Iterator[tuple[str, str]]:
    text = found.text

    def swapped(match: re.Match[str], new: str) -> str:
        return text[: match.start()] + new + text[match.end() :]

    bits = module.width(found)
    if found.target and not found.select:
        bits = module.tops[found.target] - module.signals[found.target].low + 1
    for match in _OPERATOR.finditer(text):
        if not (match[0] in "+-" and (bits == 1 or _ZERO_OPERAND.match(text, match.start()))):
            yield "operator", swapped(match, _SWAPS[match[0]])
    for match in _LITERAL.finditer(text):
        if not (_SPARE_BITS.fullmatch(text) and text[match.start() :].startswith("1'd0}")):
            value = int(match[4], _BASES[match[3]]) ^ 1 << chance.randrange(int(match[1]))
            yield "constant", swapped(match, f"{match[1]}'{match[2]}h{value:x}")
    for match in _HANDSHAKE.finditer(text):
        yield "handshake", swapped(match, "1'b1")
    alone = found.target and not found.select and len(module.drivers[found.target]) == 1
    if alone and bits > 1 and not _EXTENDED.match(text) and not found.target.isupper():
        extension = "signed" if module.signals[found.target].signed else "unsigned"
        yield "width", f"${extension}({bits - 1}'({text}))"


def _memory_faults(folder: Path, count: int, chance: random.Random) -> Iterator[Fault]:
    [top] = folder.glob("rtl/*_top.v")
    roms = [(f"mem/{f}", int(w), int(d)) for w, d, f in _ROM.findall(top.read_text("utf-8"))]
    sizes = [width * depth for _, width, depth in roms]
    for file, width, depth in chance.choices(roms, sizes, k=count) if roms else ():
        word, bit = chance.randrange(depth), chance.randrange(width)
        old = (folder / file).read_text().split()[word]
        new = f"{int(old, 16) ^ 1 << bit:0{len(old)}x}"
        yield Fault("constant", file, word * (len(old) + 1), old, new, 0, f"word {word}, bit {bit}")


def with_switches(source: str, faults: Sequence[tuple[int, Fault]]) -> str:
    """A module in which each numbered fault acts only while SWITCH_FILE holds its number."""
    arms = defaultdict(list)
    for number, fault in faults:
        arms[fault.start].append((number, fault))
    for _, alike in sorted(arms.items(), reverse=True):
        _, first = alike[0]
        # A cast evaluates each arm as an assignment would, whatever the other arm's sign.
        cast = f"{first.width}'" if first.width else ""
        choices = "".join(f"planted[0] == {n} ? {cast}({fault.new}) : " for n, fault in alike)
        end = first.start + len(first.old)
        source = f"{source[: first.start]}{choices}{cast}({first.old}){source[end:]}"
    switch = f'\n  reg [15:0] planted [0:0];\n  initial $readmemh("{SWITCH_FILE}", planted);'
    source = re.sub(r"^module .*?\);$", lambda m: m[0] + switch, source, count=1, flags=re.M | re.S)
    return re.sub(r"^  localparam (?=.*planted)", "  wire ", source, flags=re.M)
