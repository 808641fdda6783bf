"""`hwgen inspect`."""

import hwgen
from hwgen.cli import options, terminal
from hwgen.report import text


def inspect(model: options.Model) -> None:
    """Show a model's inputs, outputs and layers."""
    with terminal.progress_bar() as progress:
        summary = hwgen.inspect(model, progress=progress)
    terminal.say(*text.describe_model(summary))
