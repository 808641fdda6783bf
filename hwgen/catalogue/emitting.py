"""The passes that write a design's folder: all of it, or one part."""

from collections.abc import Callable
from pathlib import Path

from hwgen.backend.emit.folder import PARTS
from hwgen.backend.emit.names import Files
from hwgen.backend.emit.writer import check_unedited, write_folder
from hwgen.backend.flow.checksums import edited_files
from hwgen.backend.flow.swap import listed_files, locked
from hwgen.catalogue.context import Context, PassResult
from hwgen.catalogue.entry import register
from hwgen.graph import Graph
from hwgen.steps.building import emit_folder, folder_of
from hwgen.steps.preparing import base_graph
from hwgen.support.errors import InputError
from hwgen.support.options import EmitOptions

_SUMMARIES = {
    "top_level": "Write the top module, with an instance per stage, and the list of sources.",
    "memories": "Write the ROM modules, and the hex files that fill them.",
    "internal_rtl": "Write the Verilog of each stage's component, and of unrolled circuits.",
    "model": "Write the .hwg file with the graph and its integer program.",
    "flow": "Write the Makefile and the scripts that run Yosys and nextpnr.",
    "documents": "Write the design's README.md and report.json.",
    "board_files": "Write link.json and, for a board, the host link, wrapper and constraints.",
    "vendor_scripts": "Write the scripts that build the core in a vendor's tool.",
    "testbench": "Write the testbenches, with vectors from the golden model.",
    "handover": "Write the C header, the FuseSoC core file, the licence notice and any bus shell.",
}


@register("transform", options=EmitOptions)
def emit(graph: Graph, context: Context, *, directory: Path) -> PassResult:
    """Write the whole design, as `hwgen emit` does. The `emit_` passes each write a part of it.

    Args:
        directory: The folder to write to.
    """
    settings, progress = context.options(EmitOptions), context.progress
    graph = base_graph(graph, settings, progress)
    design = emit_folder(graph, directory, settings, progress)["design"]
    facts = {key: design[key] for key in ("multipliers", "interval_cycles", "latency_cycles")}
    return PassResult(facts=facts, files=(directory,))


def _part_pass(part: str) -> Callable[..., PassResult]:
    def write_part(graph: Graph, context: Context, *, directory: Path) -> PassResult:
        check_unedited(directory, force := context.settings.get("force"))
        settings, progress = context.options(EmitOptions), context.progress
        folder = folder_of(base_graph(graph, settings, progress), settings, progress)
        files, kept = getattr(folder, part), _emitted(directory)
        whole = dict(files)
        for other in PARTS:  # only as many as it takes to judge what the folder holds
            whole |= getattr(folder, other) if kept.keys() - whole.keys() else {}
        edited = edited_files(directory, kept)  # there are some only with force
        kept = {p: c for p, c in kept.items() if p not in edited}
        kept |= {path: whole[path] for path in edited & whole.keys()}
        if stale := [path for path, content in kept.items() if whole.get(path) != content]:
            raise InputError(
                f"{directory} holds {stale[0]} of another design or run, which would not match "
                "the new files. Choose another folder, or replace the whole with the pass emit."
            )
        write_folder(directory, kept | files, force=force)
        return PassResult(files=tuple(directory / path for path in sorted(files)))

    write_part.__doc__ = (
        f"{_SUMMARIES[part]}\n\nArgs:\n"
        "    directory: The folder to write to. Other parts of the same design stay in it."
    )
    return write_part


def _emitted(directory: Path) -> Files:
    if not directory.is_dir():
        return {}
    with locked(directory):
        return {path: (directory / path).read_bytes() for path in sorted(listed_files(directory))}


for _part in PARTS:
    register("transform", f"emit_{_part.removesuffix('_files')}", options=EmitOptions)(
        _part_pass(_part)
    )
