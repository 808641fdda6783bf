"""The tools that hwgen runs: one on PATH if it is new enough, else a pinned one."""

import logging
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from hwgen.errors import InputError
from hwgen.toolchain.install import cache_folder, installed_prefix

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Tool:
    oldest: str
    packages: tuple[str, ...]


# conda-forge's Verilator brings its own C++ compiler and make. FST files need lz4 and zlib.
_VERILATOR_PACKAGES = ("verilator==5.052", "ccache", "lz4-c", "zlib")
_TOOLS = {
    "verilator": _Tool("5.036", _VERILATOR_PACKAGES),
    "ccache": _Tool("4.0", _VERILATOR_PACKAGES),
    "yosys": _Tool("0.63", ("yosys==0.69",)),
}


def find_tool(name: str, *, pinned: bool = False) -> Path:
    """The program `verilator`, `yosys` or `ccache`. `pinned` passes over the one on PATH."""
    tool = _TOOLS[name]
    found = None if pinned else shutil.which(name)
    if found:
        if _version(found) >= _numbers(tool.oldest):
            return Path(found).absolute()
        log.info("Not using %s: hwgen needs version %s or later", found, tool.oldest)
    advice = f"put {name} {tool.oldest} or later on PATH"
    return installed_prefix(tool.packages, advice) / "bin" / name


def tool_environment(*names: str, pinned: bool = False) -> dict[str, str]:
    """This process's environment, with the named tools on PATH."""
    environment = dict(os.environ)
    for name in names:
        program = find_tool(name, pinned=pinned)
        if shutil.which(name, path=environment.get("PATH")) != str(program):
            environment["PATH"] = f"{program.parent}{os.pathsep}{environment.get('PATH', '')}"
            if name == "verilator":  # it would send the pinned program to another's files
                environment.pop("VERILATOR_ROOT", None)
    return environment


def simulation_environment(*, pinned: bool = False) -> dict[str, str]:
    """An environment in which Verilator builds, through ccache where there is one."""
    environment = tool_environment("verilator", pinned=pinned)
    path = environment["PATH"]
    if not shutil.which("make", path=path):
        raise InputError("Verilator needs make. Install it, as with `apt install make`.")
    if not any(shutil.which(compiler, path=path) for compiler in _compilers(environment)):
        raise InputError(
            "Verilator needs a C++ compiler. Install one, as with `apt install g++` or "
            "`xcode-select --install`."
        )
    if shutil.which("ccache", path=path):
        environment.setdefault("OBJCACHE", "ccache")
        environment.setdefault("CCACHE_DIR", str(cache_folder() / "ccache"))
    return environment


def _compilers(environment: dict[str, str]) -> list[str]:
    """The compiler that this Verilator was set up for, or the usual ones if it does not say."""
    root = subprocess.run(
        ["verilator", "--getenv", "VERILATOR_ROOT"], env=environment, capture_output=True, text=True
    ).stdout.strip()
    rules = Path(root, "include", "verilated.mk")
    named = re.findall(r"^CXX = (\S+)", rules.read_text(), re.M) if rules.is_file() else []
    return named or ["c++", "g++", "clang++"]


def _version(program: str) -> tuple[int, ...]:
    try:
        banner = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
    except OSError:
        return ()
    return _numbers(banner)


def _numbers(text: str) -> tuple[int, ...]:
    match = re.search(r"(\d+)\.(\d+)", text)
    return tuple(map(int, match.groups())) if match else ()
