"""The folder's Makefile, and its copy of the scripts that `hwgen synth` runs."""

import json

from hwgen.backend.emit.names import Files, image_file
from hwgen.backend.emit.scripts import script_files
from hwgen.backend.emit.templates import render
from hwgen.backend.flow.flash import PACKED_IMAGE
from hwgen.backend.flow.target import BUILD_FOLDER, Target


def flow_files(name: str, files: Files, *, has_image: bool) -> Files:
    """`files` are the folder's other files. With `has_image`, the flash gets an image too."""
    report = json.loads(files["report.json"])
    target = Target.of(report, files["rtl/files.f"].decode().split())
    flash = report["board"].get("flash") if target.board else None
    image = f"mem/{image_file(name)}"
    engine = report["design"]["engine"]
    if flash and engine and engine["image_bytes"] > flash["bytes"] - flash["image_at"]:
        image = PACKED_IMAGE
    makefile = render(
        "Makefile",
        name,
        target=target,
        board_sources=[path for path in target.sources if path not in target.core_sources],
        programmer=report["board"]["arguments"]["program"] if target.board else [],
        flash=flash,
        processor=target.board and report["board"].get("processor"),
        flash_image=image,
        has_image=has_image,
        build_folder=BUILD_FOLDER,
    )
    return {"Makefile": makefile, **script_files("hwgen.backend.flow", "flow")}
