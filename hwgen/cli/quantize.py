"""`hwgen quantize`."""

from pathlib import Path
from typing import Annotated

import typer

import hwgen
from hwgen.cli import options, terminal
from hwgen.cli.output import quantization_text, text


def quantize(
    flags: options.QuantizeFlags,
    model: options.ModelOrKey = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE.hwg", help="The file to write.")
    ] = None,
    explain: Annotated[
        list[str] | None,
        typer.Option(metavar="TENSOR", help="Say why this tensor or layer got its scale."),
    ] = None,
) -> None:
    """Quantize a float model and save it."""
    model = options.or_key(model, flags.config, "model")
    if not explain:
        output = options.or_key(output, flags.config, "quantized")
    with terminal.progress_bar() as progress:
        # A name that --explain does not find stops the command before it writes.
        early = None if explain else output
        quantized = hwgen.quantize(model, early, progress=progress, **flags)
    if explain:
        terminal.say(
            *[line for name in explain for line in hwgen.explain(quantized, name).splitlines()]
        )
        if output is None:
            return
        hwgen.quantize(quantized, output, force=options.or_force_key(flags["force"], flags.config))
    types = quantization_text.describe_types(hwgen.quantization_summary(quantized))
    with terminal.progress_bar() as progress:
        summary = hwgen.inspect(quantized, progress=progress)
    terminal.say(*text.describe_model(summary, types), f"Wrote {output}")
