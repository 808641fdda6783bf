"""Another model in a stream design whose constants are loaded."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from hwgen.backend.emit import report
from hwgen.backend.emit.documents import document_files
from hwgen.backend.emit.folder import Folder
from hwgen.backend.emit.link import host_files
from hwgen.backend.emit.link_plan import LinkPlan, LinkPort
from hwgen.backend.emit.memories import image_files
from hwgen.backend.emit.names import Files, model_file
from hwgen.backend.emit.top_level import without_comments
from hwgen.backend.flow.results import PAGE_FILE, REPORT_FILE
from hwgen.backend.flow.swap import FILE_LIST, listed_files
from hwgen.data import Dataset
from hwgen.gateware.memory.passes import digest_of
from hwgen.graph import Graph
from hwgen.integer.file import load_program
from hwgen.integer.loadable import in_place_of
from hwgen.integer.lowering import lower
from hwgen.integer.program import Port, Program
from hwgen.mapping.design import AxisPort, Design
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.technology import TECHNOLOGIES
from hwgen.mapping.goal import Goal
from hwgen.mapping.loading import map_loadable
from hwgen.support.errors import CheckError, InputError
from hwgen.support.progress import Progress


def reloaded_stream(
    graph: Graph, calibration: Dataset | None, directory: Path, progress: Progress
) -> Files:
    """All files of the folder with the quantized `graph` in it. The hardware keeps its bytes."""
    files = {name: (directory / name).read_bytes() for name in listed_files(directory, FILE_LIST)}
    if REPORT_FILE not in files:
        raise InputError(
            f"{directory / FILE_LIST}, the list of the design's files, is missing or damaged. Copy "
            "the folder with its hidden files, or emit the design again."
        )
    files.pop(PAGE_FILE, None)
    stored = json.loads(files[REPORT_FILE])
    old, board = report.Design(**stored["design"]), stored.get("board")
    assert old.image
    goal = report.GOAL.validate_python(old.image.goal)
    if board:
        goal = replace(goal, technology=TECHNOLOGIES[board["family"]])
    before = load_program(directory / model_file(old.name))
    design = _mapped(in_place_of(before, lower(graph, loadable=True)), before, goal)
    design = replace(design, clock_mhz=old.clock_mhz)
    folder = Folder(design, graph, old.name, None, calibration, progress)

    image = image_files(design, old.name)
    for path, text in (folder.top_level | folder.internal_rtl | folder.memories).items():
        if path not in image and without_comments(text) != without_comments(files.get(path, b"")):
            raise CheckError(
                f"It needs another {path}: its constants are wider than that layer has room for, "
                "or the folder is not as this version of hwgen writes it."
            )
    documents = document_files(design, graph, old.name, board, Area(), old.link_fps)
    new = json.loads(documents[REPORT_FILE])
    new["design"]["estimate"] = stored["design"]["estimate"]
    documents[REPORT_FILE] = f"{json.dumps(new, indent=2)}\n".encode()
    files |= _link(design, directory)
    return files | image | documents | folder.model | folder.testbench | folder.handover


def _link(design: Design, directory: Path) -> Files:
    """link.json and any driver, for the new image and the new names of the ports' values."""
    link = LinkPlan.load(directory)

    def renamed(ports: tuple[LinkPort, ...], axes: tuple[AxisPort, ...]) -> tuple[LinkPort, ...]:
        return tuple(replace(p, value=a.port.value) for p, a in zip(ports, axes, strict=True))

    inputs, outputs = renamed(link.inputs, design.inputs), renamed(link.outputs, design.outputs)
    image = design.stream_image
    link = replace(
        link, image_sha256=hashlib.sha256(image).hexdigest(), image_digest=digest_of(image)
    )
    return host_files(replace(link, inputs=inputs, outputs=outputs))


def _mapped(program: Program, before: Program, goal: Goal) -> Design:
    """The names of the first model's ports stay in the Verilog, and data takes the new ones."""

    def named(ports: tuple[Port, ...], first: tuple[Port, ...]) -> tuple[Port, ...]:
        return tuple(replace(p, name=old.name) for p, old in zip(ports, first, strict=True))

    def wired(axes: tuple[AxisPort, ...], ports: tuple[Port, ...]) -> tuple[AxisPort, ...]:
        return tuple(replace(axis, port=port) for axis, port in zip(axes, ports, strict=True))

    inputs, outputs = named(program.inputs, before.inputs), named(program.outputs, before.outputs)
    design = map_loadable(replace(program, inputs=inputs, outputs=outputs), goal)
    return replace(
        design,
        program=program,
        inputs=wired(design.inputs, program.inputs),
        outputs=wired(design.outputs, program.outputs),
    )
