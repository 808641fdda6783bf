"""Proves with Yosys and ABC that a planted fault changes nothing.

A faulty *twin* of a module runs beside the sound one, on the same inputs. If their outputs are
equal in every cycle from power-up, the twin can take the module's place. The twin is the module
with the fault, or one around it. The pair must pass inside each stage that uses it, with the
stage's constant memories and the stages that it feeds. All other inputs are free, the reset too.

A dropped bit is first tried without a twin: the expression must then never need that bit.

An output's payload counts only when its stream is valid, or its flow has promised a beat.
"""

import json
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from faults_sites import Fault

from hwgen.backend.toolchain import tool_environment
from hwgen.gateware.streams import LEAD

PROOF_SECONDS = 3
_TO_WORD = (
    "read_verilog -formal -sv -defer pair.sv; hierarchy -top {top}; proc; flatten; "
    "delete -output; setattr -unset keep; setundef -undriven -anyseq; async2sync; "
    "chformal -lower; opt_clean; memory_collect; write_json pair.json"
)
_TO_GATES = (
    "read_json pair.json; read_verilog -formal -sv -defer memories.sv; hierarchy -top {top}; "
    "proc; flatten; async2sync; chformal -lower; opt_clean; memory_map; "
    "setundef -undriven -zero -init; opt_expr -mux_bool; opt_merge; opt_clean; "
    "aigmap; techmap; aigmap; write_aiger -zinit pair.aig"
)
_CHECK = "read pair.aig; orpos; scleanup; {merge}pdr -q -T {seconds}; dsat"
# Registers behind a pipeline are equal only by what came some cycles before.
_MERGES = "lcorr; scorr; ", "scorr -l -F 6; "
# Two memories that are used alike hold the same, and it need not be known what.
_MEMORIES = """
module used_alike #(parameter ADDRESS = 1, ENABLE = 1, WRITE = 1, WORD = 1) (
    input [ADDRESS-1:0] sound_address, twin_address,
    input [ENABLE-1:0] sound_enable, twin_enable,
    input [WRITE-1:0] sound_write, twin_write,
    output [WORD-1:0] sound_word, twin_word
);
  assign sound_word = $anyseq;
  assign twin_word = sound_word;
  always @* begin
    assert (sound_address == twin_address && sound_enable == twin_enable);
    if (|sound_enable) assert (sound_write == twin_write);
  end
endmodule
"""
_MEMORY_PORTS = "address", "enable", "write", "word"
_INSTANCE = re.compile(r"^  (\w+) (?:#\([^;]*?\) )?(\w+) \(\s*\.[^;]*;$", re.M)
_HEADER = re.compile(r"^module \w+ \(.*?\);$", re.M | re.S)
_PORT = re.compile(r"^ +(input|output) +(?:wire|reg) (?:signed )?(\[\S+\] )?(\w+)", re.M)

Sources = Mapping[str, str]
"""Verilog by the name of its module."""


def proved_equivalent(folder: Path, fault: Fault) -> bool:
    """Whether the fault is proved to change nothing in the sound `folder`."""
    sources = {path.stem: path.read_text("utf-8") for path in folder.glob("rtl/*.v")}
    [top] = (name for name in sources if name.endswith("_top"))
    module = Path(fault.file).stem
    module, text = _as_read(sources, top, fault) if fault.in_memory else (module, None)
    if module == top:
        return False
    faulty = {**sources, module: text or fault.applied(sources[module])}

    def checkers(chain: Sequence[str]) -> Iterator[Sources]:
        deadline = time.monotonic() + 4 * PROOF_SECONDS
        if fault.kind == "width":
            yield {module: _with_comparison(sources[module], fault)}
        for twinned in chain:
            if time.monotonic() < deadline:
                yield {twinned: _pair(sources, faulty, twinned)}

    for stage, chain in _places(sources, top, module):
        context = {**sources, top: _with_one_stage(sources[top], stage)}
        if not any(_holds(folder, {**context, **each}, top) for each in checkers(chain)):
            return False
    return True


def _as_read(sources: Sources, top: str, fault: Fault) -> tuple[str, str]:
    """The module that alone reads the faulty memory, and a text that flips the bit as it comes."""
    instances, file = list(_INSTANCE.finditer(sources[top])), Path(fault.file).name
    [rom] = (found[2].removeprefix("rom_") for found in instances if f'"{file}"' in found[0])
    reading = re.compile(rf"\.(\w+)__data\({rom}__word\)")
    readers = [(found[1], port) for found in instances for port in reading.findall(found[0])]
    users = [found for found in instances if readers and found[1] == readers[0][0]]
    if len(readers) != 1 or len(users) != 1:
        return top, ""
    [(module, port)] = readers
    word, flip = fault.start // (len(fault.old) + 1), int(fault.old, 16) ^ int(fault.new, 16)
    header, body = _HEADER.findall(sources[module])[0], _HEADER.split(sources[module])[1]
    lines = f"""
      reg [1:0] flips = 0;
      always @(posedge clk) flips <= {{flips[0], {port}__addr == {word}}};
      wire [$bits({port}__data)-1:0] flipped =
          {port}__data ^ (flips[1] ? {flip.bit_length()}'h{flip:x} : 1'b0);"""
    return module, header + lines + re.sub(rf"(?<![.\w]){port}__data\b", "flipped", body)


def _with_comparison(source: str, fault: Fault) -> str:
    """Asserts that the faulty expression always has the value of the sound one."""
    values = (f"{fault.width}'({text})" for text in (fault.old, fault.new))
    equal = " == ".join(f"$unsigned({value})" for value in values)
    return source.replace("endmodule", f"always @* assert ({equal});\nendmodule")


def _places(sources: Sources, top: str, module: str) -> Iterator[tuple[str, list[str]]]:
    """Each stage that uses the module, with the modules in it that hold all its uses."""

    def paths(name: str) -> list[list[str]]:
        parts = (part for part, _ in _INSTANCE.findall(sources[name]) if part in sources)
        below = [path for part in parts for path in paths(part)]
        return [[name]] if name == module else [[*path, name] for path in below]

    for name, stage in _INSTANCE.findall(sources[top]):
        if found := paths(name):
            yield stage, [each for each in found[0] if all(each in path for path in found)]


def _with_one_stage(top: str, stage: str) -> str:
    """Besides the stage, it keeps its constant memories and the stages that take its results."""
    [own] = (found[0] for found in _INSTANCE.finditer(top) if found[2] == stage)
    results = re.findall(r"\.o\d+__ready(\(\w+\))", own)

    def unless_needed(found: re.Match[str]) -> str:
        feeds = f"({found[2].removeprefix('rom_')}__word)" in own
        takes = any(ready in found[0] for ready in results)
        return found[0] if found[2] == stage or feeds or takes else ""

    return _INSTANCE.sub(unless_needed, top)


def _pair(sound: Sources, faulty: Sources, module: str) -> str:
    """A module that acts as the sound one, and asserts that its twin does too."""
    header = re.sub(r" = \d+'\w+", "", _HEADER.findall(sound[module])[0].replace(" reg ", " wire "))
    ports = _PORT.findall(header)
    names = [name for _, _, name in ports]
    outputs = {name: bits for way, bits, name in ports if way == "output"}
    lines = [header, *(f"wire {bits}twin_{name};" for name, bits in outputs.items())]
    for copy in "sound", "twin":
        wires = (f"twin_{name}" if copy == "twin" and name in outputs else name for name in names)
        lines.append(f"{copy}_{module} {copy} ({', '.join(wires)});")
    for name in outputs:
        # The loader's instruction is a payload that is read long after it was taken.
        stem, counts = re.sub(r"^(o\d*)__payload$", r"\1", name), "1"
        if f"{stem}__valid" in outputs:
            counts = f"{stem}__valid"
        elif f"{stem}__start" in outputs:
            lines.append(f"reg [{LEAD - 1}:0] due_{stem} = 0;")
            lines.append(f"always @(posedge clk) due_{stem} <= {{due_{stem}, {stem}__start}};")
            counts = f"due_{stem}[{LEAD - 1}]"
        lines.append(f"always @* if ({counts}) assert ({name} == twin_{name});")
    own_name = re.compile(rf"\b({'|'.join(n for n in sound if '_rom_' not in n)})\b")
    twins = (own_name.sub(r"twin_\1", faulty[name]) for name in _used_by(sound, module))
    renamed = sound[module].replace(f"module {module} ", f"module sound_{module} ")
    return "\n".join([*lines, "endmodule", renamed, *twins])


def _used_by(sources: Sources, module: str) -> set[str]:
    parts = (part for part, _ in _INSTANCE.findall(sources[module]) if part in sources)
    return {module}.union(*(_used_by(sources, part) for part in parts))


def _holds(folder: Path, sources: Sources, top: str) -> bool:
    has_twin = any("twin_" in source for source in sources.values())
    with tempfile.TemporaryDirectory(dir=folder) as scratch:  # beside mem/
        work = Path(scratch)
        (work / "pair.sv").write_text("\n".join(sources[name] for name in _used_by(sources, top)))
        (work / "memories.sv").write_text(_MEMORIES)
        _run(work, "yosys", "-q", "-p", _TO_WORD.format(top=top))
        netlist = json.loads((work / "pair.json").read_bytes())
        _forget_contents(netlist["modules"][top]["cells"])
        (work / "pair.json").write_text(json.dumps(netlist))
        _run(work, "yosys", "-q", "-p", _TO_GATES.format(top=top))
        for merge in _MERGES if has_twin else [""]:
            check = _CHECK.format(merge=merge, seconds=PROOF_SECONDS)
            with suppress(subprocess.TimeoutExpired):
                log = _run(work, "yosys-abc", "-c", check, limit=2 * PROOF_SECONDS)
                # PDR gives no verdict once nothing is left but a constant.
                if "Property proved" in log or "UNSATISFIABLE" in log:
                    return True
                if "asserted in frame" in log:
                    break
    return False


def _forget_contents(cells: dict[str, Any]) -> None:
    """A memory that is written may then hold anything, but the same as its twin."""
    memories = {
        name: cell["connections"]
        for name, cell in cells.items()
        if cell["type"] == "$mem_v2" and cell["connections"]["WR_EN"]
    }
    for name, sound in memories.items():
        if "sound." in name:
            wires = {}
            for copy in "sound", "twin":
                ports = memories[name.replace("sound.", f"{copy}.")]
                wires[f"{copy}_address"], wires[f"{copy}_word"] = ports["RD_ADDR"], ports["RD_DATA"]
                wires[f"{copy}_enable"] = ports["WR_EN"]
                wires[f"{copy}_write"] = ports["WR_ADDR"] + ports["WR_DATA"]
            sizes = {port.upper(): len(wires[f"sound_{port}"]) for port in _MEMORY_PORTS}
            cells[name] = {"type": "used_alike", "parameters": sizes, "connections": wires}
        elif "twin." in name:
            del cells[name]
        else:
            size, word = {"WIDTH": len(sound["RD_DATA"])}, {"Y": sound["RD_DATA"]}
            cells[name] = {"type": "$anyseq", "parameters": size, "connections": word}


def _run(folder: Path, *command: str, limit: int | None = None) -> str:
    environment = tool_environment("yosys", pinned=True)
    return subprocess.run(
        command, cwd=folder, env=environment, timeout=limit, check=True, capture_output=True
    ).stdout.decode()
