"""What `reload` keeps of a folder whose engine reads its image from a board's memory."""

import json
from dataclasses import replace
from pathlib import Path

from hwgen.backend.emit.documents import document_files
from hwgen.backend.emit.flow import flow_files
from hwgen.backend.emit.folder import Folder
from hwgen.backend.emit.link import host_files, link_rtl
from hwgen.backend.emit.link_plan import LinkPlan, LinkPort, plan_link
from hwgen.backend.emit.names import Files
from hwgen.backend.emit.top_level import without_comments
from hwgen.backend.flow.results import REPORT_FILE, read_report
from hwgen.backend.flow.swap import FILE_LIST, listed_files
from hwgen.mapping.devices.area import Area
from hwgen.mapping.devices.memories import memory_behind
from hwgen.mapping.devices.technology import TECHNOLOGIES
from hwgen.mapping.goal import Goal
from hwgen.support.errors import CheckError

_OF_THE_BOARD = ("board/", "vendor/")


def with_stored_board(goal: Goal, directory: Path) -> Goal:
    if not (board := read_report(directory).get("board")):
        return goal
    store = LinkPlan.load(directory).store
    memory = memory_behind(store) if store else None
    return replace(goal, technology=TECHNOLOGIES[board["family"]], image_memory=memory)


def stored_board_files(folder: Folder, directory: Path) -> Files:
    """They replace those of `folder`, which has the new model and no board."""
    design, stored = folder.design, read_report(directory)
    if not stored.get("board"):
        return {}
    link = _link_for(folder, directory)
    fps = link.frame_rate(design.clock_mhz) if link else None
    documents = document_files(design, folder.graph, folder.name, stored["board"], Area(), fps)
    report = json.loads(documents[REPORT_FILE])
    report["design"]["estimate"] = stored["design"]["estimate"]
    documents[REPORT_FILE] = f"{json.dumps(report, indent=2)}\n".encode()
    kept = (name for name in listed_files(directory, FILE_LIST) if name.startswith(_OF_THE_BOARD))
    # The Makefile knows whether the image must be packed to fit the flash.
    flow = flow_files(folder.name, folder.top_level | documents, has_image=bool(link))
    files = (host_files(link) if link else {}) | documents | flow
    return files | {name: (directory / name).read_bytes() for name in kept}


def _link_for(folder: Folder, directory: Path) -> LinkPlan | None:
    """The stored link with the new model's frames. None beside a processor, which needs none."""
    design, old = folder.design, LinkPlan.load(directory)
    if not (old.store and design.engine):
        return None
    room = memory_behind(old.store).capacity_bytes
    if (size := len(design.engine.image_bytes)) > room:
        raise CheckError(f"Its image takes {size:,} bytes, and the board's memory holds {room:,}.")
    new = plan_link(design, folder.name)
    link = replace(
        new.at(old.baud, design.clock_mhz),
        line=old.line,
        queue_bytes=old.queue_bytes,
        inputs=_in_chunks_of(new.inputs, old.inputs),
        outputs=_in_chunks_of(new.outputs, old.outputs),
    )
    if _hardware(link) != _hardware(old):
        raise CheckError("Its inputs and outputs need another host link than the board has.")
    return link


def _in_chunks_of(new: tuple[LinkPort, ...], old: tuple[LinkPort, ...]) -> tuple[LinkPort, ...]:
    return tuple(replace(a, chunk_beats=b.chunk_beats) for a, b in zip(new, old, strict=True))


def _hardware(link: LinkPlan) -> Files:
    return {path: without_comments(text) for path, text in link_rtl(link).items()}
