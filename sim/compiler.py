"""Compiles and links the C++ that Verilator wrote, with the compiler and flags of its makefile.

That makefile would compile Verilator's library for each design, and read the same headers for
each of its many files. Here both are compiled once, and kept in the folder `HWGEN_CACHE`.
"""

import os
import re
import shlex
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from .plan import BenchError
from .tools import cores, digest_of, run_tools, tool_path

UNOPTIMIZED = "-O0"
_SETTINGS = (
    "CXX CXXFLAGS CPPFLAGS LINK LDFLAGS LDLIBS OBJCACHE VM_FAST VM_SLOW VM_GLOBAL_FAST "
    "VM_GLOBAL_SLOW VM_USER_CLASSES CFG_GCH_IF_CLANG VM_TIMING VM_TRACE VM_COVERAGE"
)
_ASK = "include Vtop.mk\nsettings: ; @:$(foreach name,{},$(info $(name)=$($(name))))\n"
# On Verilator's C++, these passes take a quarter of GCC's time and gain nothing.
_GCC_FLAGS = shlex.split(
    "-fno-exceptions -fno-tree-dominator-opts -fno-tree-dse -fno-dse -fno-thread-jumps "
    "-fno-tree-pta -fno-ipa-pure-const -fno-ipa-reference -fno-tree-slsr -fno-tree-sink "
    "-fno-tree-reassoc"
)
_RARE = ("VM_TIMING", "VM_TRACE", "VM_COVERAGE")
_INCLUDE = "../verilator/include"
_HEADER = '#include "verilated.h"\n#include "verilated_dpi.h"\n#include "verilated_vpi.h"\n'
_SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "SDKROOT")
# Each part reads the design's header again, so only this much C++ repays one for another core.
_LEAST_PART_BYTES = 3 * 2**20
_MOST_PART_BYTES = 24 * 2**20
_MOST_KEPT_BYTES = 2**30
_CCACHE = {  # nothing else writes to the scratch folder, so ccache may trust new files
    "CCACHE_DEPEND": "1",
    "CCACHE_SLOPPINESS": "pch_defines,time_macros,include_file_mtime,include_file_ctime",
}


class Compiler:
    """Works in `objects`, the folder that Verilator wrote."""

    def __init__(self, objects: Path, environment: Mapping[str, str]) -> None:
        self.objects, self.environment = objects, {**environment, **_CCACHE, "MAKEFLAGS": ""}
        self.settings = self._ask_make()
        compiler = self.settings["CXX"]
        if not shutil.which(compiler[0], path=environment["PATH"]):
            raise BenchError(
                f"Verilator needs the C++ compiler {compiler[0]}. Install it, as with "
                "`apt install g++` or `xcode-select --install`."
            )
        self.command = [*compiler, *self.settings["CXXFLAGS"], *self.settings["CPPFLAGS"], "-pipe"]
        cache = environment.get("HWGEN_CACHE")
        self.cache = Path(cache, "simulation") if cache else None

    def build(self, optimization: str) -> None:
        """Writes the program `simulator`. What runs only at its start is never optimized."""
        settings = self.settings
        fast, slow = ([f"{name}.cpp" for name in settings[key]] for key in ("VM_FAST", "VM_SLOW"))
        fast += [f"../{name}.cpp" for name in settings["VM_USER_CLASSES"]]
        kinds = {optimization: fast}
        kinds[UNOPTIMIZED] = slow + kinds.get(UNOPTIMIZED, [])
        library = settings["VM_GLOBAL_FAST"] + settings["VM_GLOBAL_SLOW"]
        common = {f"{name}.o": ["-O1", "-c", f"{_INCLUDE}/{name}.cpp"] for name in library}
        objects, commands = list(common), list[list[str]]()
        is_gcc = not settings["CFG_GCH_IF_CLANG"]
        # Rarer builds would not repay the room that their precompiled headers take.
        is_usual = is_gcc and self.cache and all(settings[key] != ["1"] for key in _RARE)
        for level, sources in kinds.items():
            flags = shlex.split(level) + _GCC_FLAGS * is_gcc
            if is_usual:
                header = "plain.h" if level == UNOPTIMIZED else "optimized.h"
                (self.objects / header).write_text(_HEADER)
                common[f"{header}.gch"] = [*flags, "-x", "c++-header", header]
                flags += ["-include", header]
            for files in self._parts(sources):
                part = self.objects / f"part{len(commands)}.cpp"
                part.write_text("".join(f'#include "{name}"\n' for name in files))
                objects.append(f"{part.stem}.o")
                arguments = [*flags, "-c", part.name, "-o", objects[-1]]
                commands.append([*settings["OBJCACHE"], *self.command, *arguments])
        self._fetch_or_compile(common)
        self._run(*commands)
        link = [*settings["LINK"], *settings["LDFLAGS"], *objects, *settings["LDLIBS"]]
        self._run([*link, "-o", "simulator"])

    def _ask_make(self) -> dict[str, list[str]]:
        # Its rules can quote no path, so the two that may have a space are given as relative ones.
        rules = (self.objects / "Vtop.mk").read_bytes()
        root = re.findall(rb"^VERILATOR_ROOT = (.*)", rules, re.M)[0]
        (self.objects.parent / "verilator").symlink_to(os.fsdecode(root))
        (self.objects / "ask.mk").write_text(_ASK.format(_SETTINGS))
        paths = ["CURDIR=.", "VERILATOR_ROOT=../verilator"]
        [answer] = self._run(["make", "-s", "-f", "ask.mk", *paths, "settings"])
        lines = (line.partition("=") for line in answer.splitlines())
        return {name: shlex.split(value) for name, _, value in lines}

    def _parts(self, sources: Sequence[str]) -> list[list[str]]:
        """Shares of about equal size."""
        sizes = {name: (self.objects / name).stat().st_size for name in sources}
        total = sum(sizes.values())
        count = max(min(cores(), total // _LEAST_PART_BYTES), total // _MOST_PART_BYTES + 1)
        parts: list[list[str]] = [[] for _ in range(count)]
        before = 0
        for name, size in sizes.items():
            parts[(before + size // 2) * count // (total + 1)].append(name)
            before += size
        return [part for part in parts if part]

    def _fetch_or_compile(self, products: Mapping[str, list[str]]) -> None:
        """Files that are the same for all designs, with the arguments that make each."""
        commands = {name: [*self.command, *rest, "-o", name] for name, rest in products.items()}
        if not self.cache:
            self._run(*commands.values())
            return
        compiler = tool_path(self.command[0], self.environment)
        verilator = tool_path("verilator", self.environment)
        library = digest_of((self.objects / _INCLUDE / "verilated.h").resolve())
        search = [self.environment.get(name) for name in _SEARCH_PATHS]
        facts = (digest_of(verilator), library, search, _HEADER)
        missing = {}
        for name, command in commands.items():
            kept = self.cache / f"{digest_of(compiler, facts, command)}-{name}"
            if kept.is_file():
                (self.objects / name).symlink_to(kept)
            else:
                missing[name] = kept
        self._run(*(commands[name] for name in missing))
        for name, kept in missing.items():
            with suppress(OSError):  # a cache that is full or read-only only costs time
                _keep(self.objects / name, kept)

    def _run(self, *commands: list[str]) -> list[str]:
        return run_tools(commands, self.objects, self.environment)


def _keep(product: Path, kept: Path) -> None:
    """Other runs see the file whole or not at all. The oldest make room."""
    kept.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept.parent) as scratch:
        Path(shutil.copy(product, scratch)).replace(kept)
    room = _MOST_KEPT_BYTES
    for path in sorted(kept.parent.glob("*-*"), key=os.path.getmtime, reverse=True):
        if (room := room - path.stat().st_size) < 0:
            path.unlink()
