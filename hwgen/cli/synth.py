"""`hwgen synth`."""

from pathlib import Path
from typing import Annotated

import typer

import hwgen
from hwgen.cli import options, terminal
from hwgen.report import text


def synth(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that emit wrote.")],
    flags: options.SynthFlags,
) -> None:
    """Synthesize a design, place and route it, and write its bitstream."""
    with terminal.progress_bar() as progress:
        figures = hwgen.synthesize(directory, progress=progress, **flags.keywords())
    terminal.say(*text.describe_synthesis(figures))
