"""The folder's Makefile, and its copy of the scripts that `hwgen synth` runs."""

import json
from importlib import resources

from hwgen.backend.emit.names import Files
from hwgen.backend.emit.templates import render
from hwgen.backend.flow.target import BUILD_FOLDER, Target


def flow_files(name: str, files: Files, *, has_image: bool) -> Files:
    """`files` are the folder's other files. With `has_image`, the flash gets an image too."""
    report = json.loads(files["report.json"])
    target = Target.of(report, files["rtl/files.f"].decode().split())
    code = [
        file
        for file in resources.files("hwgen.backend.flow").iterdir()
        if file.name.endswith(".py")
    ]
    makefile = render(
        "Makefile",
        name,
        target=target,
        board_sources=[path for path in target.sources if path not in target.core_sources],
        programmer=report["board"]["arguments"]["program"] if target.board else [],
        flash=report["board"].get("flash") if target.board else None,
        has_image=has_image,
        build_folder=BUILD_FOLDER,
    )
    return {"Makefile": makefile, **{f"flow/{file.name}": file.read_bytes() for file in code}}
