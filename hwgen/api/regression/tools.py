"""The outside programs that decide a case's figures. This runs on a worker, which has its own."""

import re
from collections.abc import Iterable
from pathlib import Path

from hwgen.backend.flow.families import FAMILIES
from hwgen.backend.toolchain.tools import existing_router, existing_tool
from hwgen.support.processes import run

Versions = dict[str, str]
"""By tool. One that is missing has an empty version."""


def versions(root: Path, names: Iterable[str]) -> Versions:
    """Installs nothing. `root` is what a worker gives every call."""
    return {name: _release(name) for name in names}


def _release(name: str) -> str:
    """The whole line, since builds between two releases differ only after the number."""
    if not (program := _program(name)):
        return ""
    result = run([program, "-V" if name == "iverilog" else "--version"])
    line = re.search(r".*\d\.\d.*", result.stdout or result.stderr)
    return line[0].strip() if line else ""


def _program(name: str) -> Path | None:
    for family in FAMILIES.values():
        if family.router and family.router.nextpnr == name:
            programs = existing_router(family.router)
            return programs[0] if programs else None
    return existing_tool(name)
