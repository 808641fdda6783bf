"""`hwgen reload`."""

from pathlib import Path
from typing import Annotated

import typer

import hwgen
from hwgen.cli import options, terminal
from hwgen.cli.output import text


def reload(
    flags: options.QuantizeFlags,
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A loadable design's folder.")],
    model: options.ModelOrKey = None,
) -> None:
    """Put another model into a loadable design, whose Verilog stays as it is."""
    model = options.or_key(model, flags.config, "model")
    with terminal.progress_bar() as progress:
        report = hwgen.reload(directory, model, progress=progress, **flags)
    terminal.say(*text.describe_design(report), f"Reloaded {directory}")
