"""`hwgen inspect`."""

import hwgen
from hwgen.cli import options, terminal
from hwgen.report import text


def inspect(model: options.Model, outputs: options.Outputs = None) -> None:
    """Show a model's inputs, outputs and layers."""
    with terminal.progress_bar() as progress:
        summary = hwgen.inspect(model, outputs=outputs, progress=progress)
    terminal.say(*text.describe_model(summary))
