"""`hwgen quantize`."""

from pathlib import Path
from typing import Annotated

import typer

import hwgen
from hwgen.cli import options, terminal
from hwgen.report import text


def quantize(
    model: options.Model,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE.hwg", help="The file to write.")
    ],
    flags: options.QuantizeFlags,
) -> None:
    """Quantize a float model and save it."""
    with terminal.progress_bar() as progress:
        quantized = hwgen.quantize(model, output, progress=progress, **flags.keywords())
    terminal.say(*text.describe_model(hwgen.inspect(quantized)), f"Wrote {output}")
