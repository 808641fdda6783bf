"""Has Yosys turn a design and its properties into gates, and ABC prove or refute those."""

import inspect
import json
import re
import shutil
import subprocess
import sys
import textwrap
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

import jinja2

from hwgen.backend.emit.internal_rtl import component_files
from hwgen.backend.emit.names import ModuleNames
from hwgen.backend.toolchain import tool_environment
from hwgen.gateware.blueprint import Blueprint
from hwgen.support.progress import no_progress

HERE = Path(__file__).parent
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(HERE),
    trim_blocks=True,
    keep_trailing_newline=True,
    undefined=jinja2.StrictUndefined,
)
SECONDS = 3600
PROVED = "Property proved|UNSATISFIABLE|proved unreachable after|Networks are equivalent"
PORT = re.compile(r"^ +(?:input|output) +(?:wire|reg) (?:signed )?(\[\S+\] )?(\w+)", re.M)

# Without its initial values, a design is proved from any state before the reset.
# A wire that nothing drives is free in every cycle. A cover becomes an assertion that must fail.
SCRIPT = """
read_verilog design.v; hierarchy -top part; proc; memory_collect; memory_map; {forget}
read_verilog -formal -sv -noautowire properties.sv proof.sv
hierarchy -check -top proof; proc; flatten; memory_collect; memory_map
async2sync; chformal -lower; setundef -undriven -anyseq; setattr -unset keep
opt_expr; wreduce; opt_clean; aigmap; techmap; setundef -anyseq; dffunmap; aigmap; opt_clean
design -save both
chformal -cover -remove; write_aiger -zinit -ywmap asserts.json asserts.aig
design -load both; chformal -assert -remove; techmap -map covers.v; aigmap
write_aiger -zinit -ywmap covers.json covers.aig
"""
COVERS = r"module \$cover (input A, EN); \$assert _TECHMAP_REPLACE_ (.A(!A), .EN(EN)); endmodule"
PDR = "orpos; scorr; pdr; dsat"
REACHABLE = "orpos; scorr; &get; &reachy -F 100000"
INDUCTION = "orpos; bmc3 -F 5; ind -F 5"


@dataclass(frozen=True, eq=False)
class Proof:
    """A component, and the template with its properties, which can use `values`.

    `sizes` replace constants of the gateware's modules, which would make the proof too large.
    `circuit` is the Verilog of a module that the component needs from elsewhere. A `fault` is a
    function of the gateware, with the code that takes the place of its own.
    """

    name: str
    blueprint: Blueprint
    template: str
    values: dict = field(default_factory=dict)
    sizes: dict = field(default_factory=dict)
    circuit: str = ""
    engine: str = PDR
    from_power_up: bool = False
    fault: tuple = ()

    def broken(self, owner, right, wrong):
        """The same proof, of gateware in whose component or function `right` is replaced."""
        function = getattr(owner, "elaborate", owner)
        source = textwrap.dedent(inspect.getsource(function))
        assert source.count(right) == 1, f"{function.__qualname__} no longer has {right!r} once"
        scope = dict(function.__globals__)
        exec(source.replace(right, wrong), scope)
        code = scope[function.__name__].__code__
        return replace(self, fault=(function, code))

    def verilog(self):
        """The component's modules as `emit` writes them, its own first."""
        modules = [m for name, m in sys.modules.items() if name.startswith("hwgen.gateware.")]
        with ExitStack() as changes:
            for name, size in self.sizes.items():
                owners = [module for module in modules if name in vars(module)]
                assert owners, f"the gateware no longer has {name}"
                for module in owners:
                    changes.enter_context(mock.patch.object(module, name, size))
            if self.fault:
                function, code = self.fault
                changes.callback(setattr, function, "__code__", function.__code__)
                function.__code__ = code
            owner = {"part": ("part", self.blueprint)}
            files = component_files(owner, ModuleNames("inner"), "rtl", no_progress)
        return [files.pop("rtl/part.v").decode(), *(text.decode() for text in files.values())]


class Prover:
    """Its files stay in `folder`."""

    def __init__(self, proof, folder):
        self.proof, self.folder = proof, folder
        modules = proof.verilog()
        ports = [port for port in PORT.findall(modules[0]) if port[1] not in ("clk", "rst")]
        bench = TEMPLATES.get_template(proof.template).render(ports=ports, **proof.values)
        (folder / "design.v").write_text("".join(modules) + proof.circuit)
        (folder / "proof.sv").write_text(bench)
        (folder / "covers.v").write_text(COVERS)
        forget = "setundef -zero -init" if proof.from_power_up else "setattr -unset init"
        (folder / "gates.ys").write_text(SCRIPT.format(forget=forget))
        shutil.copy(HERE / "properties.sv", folder)
        log = self._run("yosys", "-q", "gates.ys")
        assert (folder / "covers.aig").is_file(), log

    def proves(self):
        """Whether every assertion holds in every cycle, and the log."""
        log = self._abc("asserts", self.proof.engine)
        if failed := re.search(r"was asserted in frame (\d+)", log):
            return (
                False,
                f"{self._reached('asserts', f'bmc3 -a -x -F {int(failed[1]) + 1}')}\n{log}",
            )
        return bool(re.search(PROVED, log)), log

    def refutes(self, assertion):
        """Whether some run breaks an assertion whose name has that part."""
        others = [n for n, name in enumerate(self._names("asserts")) if assertion not in name]
        dropped = "".join(f"zeropo -N {number}; " for number in others)
        return "was asserted in frame" in self._abc("asserts", f"{dropped}scleanup; bmc3 -F 100")

    def covers(self):
        """Those that some run reaches, and all."""
        return self._reached("covers", "scleanup; bmc3 -a -x -F 150"), set(self._names("covers"))

    def _reached(self, kind, command):
        """With `bmc3 -a`, ABC can crash unless it also has `-x`."""
        log, names = self._abc(kind, command), self._names(kind)
        return {names[int(n)] for n in re.findall(r"Output +(\d+) .*was asserted", log)}

    def _names(self, kind):
        paths = json.loads((self.folder / f"{kind}.json").read_bytes())["asserts"]
        return [".".join(path).replace("\\", "") for path in paths]

    def _abc(self, kind, command):
        return self._run("yosys-abc", "-c", f"read {kind}.aig; fold; strash; {command}")

    def _run(self, *command):
        options = {"capture_output": True, "text": True, "timeout": SECONDS}
        environment = tool_environment("yosys", pinned=True)
        result = subprocess.run(command, cwd=self.folder, env=environment, **options)
        return result.stdout + result.stderr
