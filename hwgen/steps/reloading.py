"""Another model in the loadable design of an emitted folder."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import pydantic

from hwgen.backend.emit.folder import Folder
from hwgen.backend.emit.names import Files
from hwgen.backend.emit.report import Design, Engine
from hwgen.backend.emit.top_level import without_comments
from hwgen.backend.emit.writer import check_unedited, write_folder
from hwgen.backend.flow.errors import FlowError
from hwgen.backend.flow.results import REPORT_FILE, opened, read_report, stale_sections
from hwgen.graph import Graph
from hwgen.integer.lowering import lower
from hwgen.mapping.design import Design as Hardware
from hwgen.mapping.engine.reloading import map_onto
from hwgen.mapping.goal import Goal
from hwgen.steps.board_reloading import stored_board_files, with_stored_board
from hwgen.steps.loadable import reloaded_stream
from hwgen.steps.options.goal import design_goal
from hwgen.steps.quantizing import quantize_graph
from hwgen.support.errors import CheckError, InputError
from hwgen.support.options import Options
from hwgen.support.progress import Progress

_EMIT_AGAIN = "Emit the new model as a design of its own."


def reload_folder(
    graph: Graph, directory: Path, settings: Options, progress: Progress
) -> dict[str, Any]:
    """The model is mapped around the folder's engine, and must give the very same hardware."""
    old, synthesized = _stored_design(directory)
    engine = None if old.image else _loadable_engine(old, directory)
    check_unedited(directory, force := settings.get("force"))
    graph, calibration = quantize_graph(graph, settings, progress)
    try:
        if engine:
            goal = with_stored_board(_goal(old, engine), directory)
            design = _with_prefixes_of(old, map_onto(lower(graph), goal, engine.spec))
            folder = Folder(design, graph, old.name, None, calibration, progress)
            files = _unchanged_hardware(folder, directory)
            files = folder.files | files | stored_board_files(folder, directory)
        else:
            files = reloaded_stream(graph, calibration, directory, progress)
        _check_shell(files, directory)
    except CheckError as error:
        raise CheckError(
            f"{graph.name} does not fit the design in {directory}. {error} {_EMIT_AGAIN}"
        ) from None
    report = json.loads(files[REPORT_FILE]) | synthesized
    files |= {REPORT_FILE: f"{json.dumps(report, indent=2)}\n".encode()}
    write_folder(directory, files, force=force, spare_unchanged=True)
    return report


def _stored_design(directory: Path) -> tuple[Design, dict[str, Any]]:
    """Also the result of synthesis, which stays true."""
    try:
        with opened(directory):
            report = read_report(directory)
            current = report.keys() - stale_sections(directory, report)
        return Design(**report["design"]), {key: report[key] for key in current & {"synth"}}
    except FlowError as error:
        raise InputError(str(error)) from error
    except pydantic.ValidationError as error:
        raise InputError(f"{directory / REPORT_FILE} is damaged. Emit the design again.") from error


def _loadable_engine(design: Design, directory: Path) -> Engine:
    if design.engine and design.engine.external:
        return design.engine
    raise InputError(
        f"The weights of the design in {directory} are part of its hardware, so it takes no other "
        "model. One that is emitted with --loadable does."
    )


def _goal(design: Design, engine: Engine) -> Goal:
    options: Any = {
        "clock": design.clock_mhz,
        "framing": design.framing,
        "reset": "low" if design.reset == "rst_n" else "high",
        "input_width": engine.input_width,
        "output_width": engine.output_width,
        "bus": design.bus and design.bus.kind,
    }
    return design_goal(options)


def _with_prefixes_of(old: Design, design: Hardware) -> Hardware:
    """The Verilog keeps the first model's names for its ports."""
    inputs, outputs = (
        tuple(replace(port, prefix=was.prefix) for port, was in zip(*side, strict=True))
        for side in ((design.inputs, old.inputs), (design.outputs, old.outputs))
    )
    return replace(design, inputs=inputs, outputs=outputs)


def _check_shell(files: Files, directory: Path) -> None:
    for path, text in files.items():
        stored = directory / path
        if stored.match("bus/*.v") and not (stored.is_file() and stored.read_bytes() == text):
            raise CheckError(f"It needs another {path}.")


def _unchanged_hardware(folder: Folder, directory: Path) -> Files:
    """The stored files, which may differ from the new ones in their comments alone."""
    new = folder.top_level | folder.internal_rtl | folder.memories
    new = {path: text for path, text in new.items() if not path.endswith(".bin")}
    old = {path: (directory / path).read_bytes() for path in new if (directory / path).is_file()}
    changed = {p for p in new if without_comments(new[p]) != without_comments(old.get(p, b""))}
    if not changed:
        return old
    raise CheckError("The folder's rtl/ is not as this version of hwgen writes it.")
