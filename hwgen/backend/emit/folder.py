"""The parts of a design's folder, each from its own writer."""

import json
import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from hwgen.backend.emit.board import board_files, wrapper_area
from hwgen.backend.emit.bus import SOURCE_LIST, bus_files
from hwgen.backend.emit.documents import document_files
from hwgen.backend.emit.flow import flow_files
from hwgen.backend.emit.handover import handover_files, plain_testbench
from hwgen.backend.emit.image_store import store_files
from hwgen.backend.emit.internal_rtl import internal_rtl_files
from hwgen.backend.emit.link_plan import LinkPlan, plan_link
from hwgen.backend.emit.memories import image_files, memory_files
from hwgen.backend.emit.names import Files, check_name, model_file
from hwgen.backend.emit.testbench import testbench_files
from hwgen.backend.emit.top_level import top_level_files
from hwgen.backend.emit.vendor import core_scripts
from hwgen.backend.emit.writer import write_folder
from hwgen.backend.emit.zynq import zynq_files
from hwgen.backend.flow.results import synthesis_products
from hwgen.data import Dataset
from hwgen.graph import Graph
from hwgen.integer.file import program_bytes
from hwgen.mapping.design import Design
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.board import Board
from hwgen.sim.plan import VECTORS_FILE
from hwgen.support.progress import Progress, no_progress

PARTS = (
    *("top_level", "memories", "internal_rtl", "model", "flow"),
    *("documents", "board_files", "vendor_scripts", "testbench", "handover"),
)
_log = logging.getLogger(__name__)


@dataclass
class Folder:
    """Each of `PARTS` is made on first use, from the design of the quantized `graph`.

    With `lowest_mhz`, synthesis may change the board's clock to that or any faster one.
    """

    design: Design
    graph: Graph
    name: str
    board: Board | None = None
    vectors: Dataset | None = None
    progress: Progress = no_progress
    lowest_mhz: float | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        if (board := self._linked_board) and self.design.external_image and not self.design.store:
            cause = (
                "The core is sized for %s, and reads the image through its shell."
                if self.design.port_style.bus
                else "hwgen has no controller for the memory of %s. The core is sized for its "
                "device and reads the image over AXI4, so put it into a design that has one."
            )
            effect = "The folder has no top level for the board, and gives no bitstream."
            _log.warning(f"{cause} {effect}", board.name)
            self.board = None

    def write(self, directory: Path, force: bool | None = False) -> dict[str, Any]:
        """Writes all parts, and returns the contents of report.json."""
        files = self.files
        write_folder(directory, files, products=synthesis_products, force=force)
        Path(directory, "mem").mkdir(exist_ok=True)  # also for a design without constants
        return json.loads(files["report.json"])

    @property
    def files(self) -> Files:
        return {path: text for part in PARTS for path, text in getattr(self, part).items()}

    @cached_property
    def top_level(self) -> Files:
        top = top_level_files(self.design, self.name)
        sources = sorted(p for p in top | self.internal_rtl | self.memories if p.endswith(".v"))
        return top | {"rtl/files.f": "".join(f"{path}\n" for path in sources).encode()}

    @cached_property
    def memories(self) -> Files:
        return memory_files(self.design, self.name) | image_files(self.design, self.name)

    @cached_property
    def internal_rtl(self) -> Files:
        return internal_rtl_files(self.design, self.name, self.progress)

    @cached_property
    def model(self) -> Files:
        return {model_file(self.name): program_bytes(self.graph, self.design.program)}

    @cached_property
    def flow(self) -> Files:
        return flow_files(
            self.name, self.top_level | self.documents, has_image=self._link.loads_image
        )

    @cached_property
    def documents(self) -> Files:
        wrapper = wrapper_area(self.board, self.design) if self.board else Area()
        link_fps = self._link.frame_rate(self.design.clock_mhz) if self._linked_board else None
        board = self._on_board[1]
        return document_files(self.design, self.graph, self.name, board, wrapper, link_fps)

    @cached_property
    def board_files(self) -> Files:
        return self._link.files() | self._on_board[0]

    @cached_property
    def vendor_scripts(self) -> Files:
        return core_scripts(self.name, self._sources, self.design.clock_mhz, self.board)

    @cached_property
    def testbench(self) -> Files:
        hardware = [*self._sources, *(path for path in self.memories if path.startswith("mem/"))]
        hardware += store_files(self.design.store, self.name)
        files = testbench_files(self.design, self.name, hardware, self.vectors, self.progress)
        return files | plain_testbench(self.design, self.name, files[VECTORS_FILE])

    @cached_property
    def handover(self) -> Files:
        others = self.top_level | self.memories | self.testbench
        return handover_files(self.design, self.name, others) | self._bus

    @property
    def _sources(self) -> list[str]:
        return self.top_level["rtl/files.f"].decode().split()

    @cached_property
    def _bus(self) -> Files:
        return bus_files(self.design, self.name, self._sources)

    @property
    def _linked_board(self) -> Board | None:
        """The board, if a host link serves it and not its own processor."""
        return None if self.board and self.board.processor else self.board

    @cached_property
    def _link(self) -> LinkPlan:
        return plan_link(self.design, self.name, self._linked_board)

    @cached_property
    def _on_board(self) -> tuple[Files, dict[str, Any] | None]:
        if self.board is None:
            return {}, None
        if self.board.processor:
            memories = sorted(path for path in self.memories if path.endswith(".mem"))
            sources = self._bus[SOURCE_LIST].decode().split()
            return zynq_files(self.design, self.name, self.board, sources, memories)
        return board_files(self.design, self._link, self.board, self._sources, self.lowest_mhz)


def emit_design(design: Design, graph: Graph, directory: Path, **details: Any) -> dict[str, Any]:
    """Writes the `Folder` with these `details`, and returns the contents of report.json."""
    return Folder(design, graph, **details).write(Path(directory))
