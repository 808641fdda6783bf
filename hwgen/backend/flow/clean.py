"""Removes what simulation and synthesis made, and nothing else that lies in build/."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from .families import FAMILIES
from .results import remove_synthesis, synthesis_products
from .swap import locked

_STEP = "(wrapper|synth|core|verilog|pack|sites|place|pnr|tune|bitstream)"
_ROUTED = "|".join(re.escape(f.router.result[1]) for f in FAMILIES.values() if f.router)
_SIMULATION = (
    r"(simulator-\w+|board-\d+)-[0-9a-f]{16}(\.vvp)?|waves\.fst|coverage\.dat"
    r"|(compile|run)-[a-z0-9_]{8}/.*"  # the scratch folders of a run that was killed
)
_PRODUCTS = {
    "sim": _SIMULATION,
    "synth": rf"{_STEP}\.(ys|log|passed|done\.(json|new))|{_ROUTED}|core\.v|lock|partial"
    r"|image\.packed|draft/(whole\.il|part\.(il|ys|log|json)|[0-9a-f]{32}\.json)"
    r"|(wrapper|core|netlist|packing|timing|probe|sites|wide|cut|placed|routed)\.json|routed\.sdf"
    r"|tuned\.(json|config|asc)",
    "netlist": rf"(core|cells)\.v|tb/(plan\.json|\w+_harness(_parts)?\.sv)"
    rf"|build/sim/({_SIMULATION})",
}


def clean(folder: Path, *, force: bool = False) -> list[str]:
    """Returns the files that stay in the tools' folders. With `force`, those go too."""
    with locked(folder):
        remove_synthesis(folder)  # it names the bitstream
    for name in synthesis_products(folder):
        (folder / name).unlink()
    kept = []
    for part, products in _PRODUCTS.items():
        top = folder / "build" / part
        if force:
            shutil.rmtree(top, ignore_errors=True)
        for parent, folders, files in os.walk(top, topdown=False):
            links = [name for name in folders if Path(parent, name).is_symlink()]
            for path in (Path(parent, name) for name in files + links):
                if re.fullmatch(products, path.relative_to(top).as_posix()):
                    path.unlink()
                else:
                    kept.append(path.relative_to(folder).as_posix())
            with suppress(OSError):
                os.rmdir(parent)
    with suppress(OSError):
        (folder / "build").rmdir()
    return sorted(kept)
