"""`hwgen emit`."""

import hwgen
from hwgen.cli import options, terminal
from hwgen.report import text


def emit(model: options.Model, output: options.OutputFolder, flags: options.EmitFlags) -> None:
    """Write a model's design: Verilog, memories, testbench, Makefile and report."""
    with terminal.progress_bar() as progress:
        report = hwgen.emit_rtl(model, output, progress=progress, **flags.keywords())
    terminal.say(*text.describe_design(report), f"Wrote {output}")
