"""`hwgen report`."""

from pathlib import Path
from typing import Annotated

import typer

import hwgen
from hwgen.cli import options, terminal


def report(
    directory: options.Folder = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE.html", help="Default: DIR/report.html."),
    ] = None,
    data: Annotated[
        Path | None,
        typer.Option(
            "--data",
            metavar="DATA",
            help="Inputs to measure quantization error on. Default: the stored vectors.",
        ),
    ] = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", help="Use the first N of DATA. Default: 64.")
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="The float model, to count the weights' error too."),
    ] = None,
    config: options.Config = None,
    force: options.Force = None,
    accept_scale: options.AcceptScale = None,
) -> None:
    """Write a design's report as one HTML page."""
    from hwgen.steps.options.reading import merged_options

    directory = options.or_key(directory, config, "output")
    flags = {"config": config, "data": data, "force": force, "accept_scale": accept_scale}
    settings = merged_options(flags)
    if samples is None and "data" in settings:  # without data, the key is for the simulation
        samples = settings.get("samples")
    with terminal.progress_bar() as progress:
        path = hwgen.write_report(
            directory,
            output,
            data=settings.get("data"),
            samples=samples,
            source=source,
            images=settings.get("images"),
            csv=settings.get("csv"),
            accept_scale=settings.get("accept_scale"),
            force=settings.get("force"),
            progress=progress,
        )
    terminal.say(f"Wrote {path}")
