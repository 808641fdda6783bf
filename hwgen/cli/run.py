"""`hwgen run`."""

from pathlib import Path
from typing import Annotated

import typer

import hwgen
from hwgen.cli import options, terminal
from hwgen.report import text


def run(
    model: options.Model,
    data: Annotated[
        Path, typer.Option("--data", metavar="DATA", help="Inputs x, and labels y if any.")
    ],
    flags: options.QuantizeFlags,
    save: options.Save = None,
) -> None:
    """Run the integer golden model, which the hardware equals bit for bit."""
    with terminal.progress_bar() as progress:
        result = hwgen.run(model, data, save=save, progress=progress, **flags.keywords())
    terminal.say(*text.describe_run(result))
    if save:
        terminal.say(f"Wrote {save}")
