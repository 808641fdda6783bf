"""What is to be built and for which device, from the folder's report.json."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .errors import FlowError
from .families import FAMILIES, Family

BUILD_FOLDER = "build/synth"

# A core without a board is measured on the largest ECP5, in the package with the most pins.
_CORE_DEVICE: dict[str, Any] = {
    "title": "an LFE5U-85F",
    "family_name": "ecp5",
    "resources": {"logic_cells": 83640, "flip_flops": 83640, "dsp": 156, "bram": 208},
    "pins": 365,
    "nextpnr_arguments": ["--85k", "--package", "CABGA756", "--speed", "6"],
}


@dataclass(frozen=True)
class Target:
    """Paths are relative to the folder. `instances` gives the layer of each in the core.

    `tuning` is there if the clock may follow the route: it has `planned_mhz` and `lowest_mhz`.
    """

    name: str
    core: str
    core_sources: list[str]
    layers: list[str]
    instances: dict[str, int]
    title: str
    family_name: str
    resources: dict[str, int]
    top: str
    sources: list[str]
    clock_mhz: float
    nextpnr_arguments: list[str]
    board: str | None = None
    pins: int = 0
    tuning: dict[str, float] | None = None
    most_mhz: float = math.inf  # that the board's memory allows
    constraints: str | None = None
    synth_arguments: list[str] = field(default_factory=list)
    packer_arguments: list[str] = field(default_factory=list)

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @property
    def command(self) -> str:
        """Yosys's synthesis command."""
        family = self.family
        plain = None if self.resources["dsp"] else family.command_without_dsp
        return " ".join([plain or family.command, *self.synth_arguments])

    @property
    def bitstream(self) -> str:
        return bitstream_file(self.name, self.family)

    @classmethod
    def load(cls, folder: Path) -> Target:
        try:
            report = json.loads((folder / "report.json").read_bytes())
            return cls.of(report, (folder / "rtl/files.f").read_text("utf-8").split())
        except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise FlowError(
                f"{folder} is not a whole folder from `hwgen emit`: cannot read report.json and "
                f"rtl/files.f ({error}). Write one with `hwgen emit MODEL -o DIR`."
            ) from error

    @classmethod
    def of(cls, report: dict[str, Any], core_sources: list[str]) -> Target:
        design, board = report["design"], report.get("board")
        layers = [layer["name"] for layer in design["layers"]]
        instances = {}
        for stage in design["stages"]:
            roms = [Path(path).stem[len(design["name"]) :] for path in stage["memories"]]
            for instance in [stage["instance"], *(f"rom{rom}" for rom in roms)]:
                instances[instance] = layers.index(stage["layer"])
        core = (design["name"], design["top"], core_sources, layers, instances)
        if not board:
            clock = design["clock_mhz"]
            return cls(
                *core, top=design["top"], sources=core_sources, clock_mhz=clock, **_CORE_DEVICE
            )
        return cls(
            *core,
            board=board["name"],
            title=board["name"],
            family_name=board["family"],
            resources=board["resources"],
            top=board["top"],
            sources=board["sources"],
            constraints=board["constraints"],
            clock_mhz=board["clock_mhz"],
            tuning=board.get("tuning"),
            most_mhz=board.get("most_mhz", math.inf),
            synth_arguments=board["arguments"]["synth"],
            nextpnr_arguments=board["arguments"]["place"],
            packer_arguments=board["arguments"]["pack"],
        )


def bitstream_file(name: str, family: Family) -> str:
    vendors = ".rbf" if family is FAMILIES["cyclonev"] else ".bit"
    return f"{BUILD_FOLDER}/{name}{family.router.bitstream_suffix if family.router else vendors}"
