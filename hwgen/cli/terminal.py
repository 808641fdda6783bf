"""What reaches the terminal: results on standard output; logs, progress and errors beside them."""

import logging
import sys
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import rich.progress
from rich.console import Console, RenderableType
from rich.text import Text

from hwgen.support.errors import HwgenError
from hwgen.support.progress import Progress
from hwgen.support.wording import printable

_WIDTH_IN_A_FILE = 200


@dataclass
class _Verbosity:
    verbose: int = 0
    quiet: bool = False
    debug: bool = False


_verbosity = _Verbosity()
_logger = logging.getLogger("hwgen")


def _console(*, stderr: bool = False) -> Console:
    # Names come from the user's model, so nothing that is printed may be read as markup.
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _WIDTH_IN_A_FILE
    return console


def _note(label: str, style: str, message: str) -> None:
    _console(stderr=True).print(Text.assemble((label, style), printable(message)), soft_wrap=True)


class _LogHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno == logging.WARNING:  # a file that is read twice warns twice
            if record.getMessage() in self._warned:
                return
            self._warned.add(record.getMessage())
        label = "Warning: " if record.levelno >= logging.WARNING else ""
        _note(label, "yellow", record.getMessage())


@contextmanager
def attached() -> Iterator[None]:
    """Show hwgen's log for the length of one command line."""
    global _verbosity
    _verbosity = _Verbosity()
    # After an interrupt, Amaranth would list every half-built component as Python exits.
    warnings.filterwarnings("ignore", message=".* created but never used")
    handler, level = _LogHandler(), _logger.level
    _logger.addHandler(handler)
    try:
        with warnings.catch_warnings():
            # What libraries warn about is rarely something that the user can change.
            warnings.showwarning = lambda message, *_, **__: _logger.debug("%s", message)
            yield
    finally:
        _logger.removeHandler(handler)
        _logger.setLevel(level)


def set_verbosity(*, verbose: int, quiet: bool, debug: bool) -> None:
    """Add to the flags seen so far: they can stand before and after the command."""
    _verbosity.verbose += verbose
    _verbosity.quiet |= quiet
    _verbosity.debug |= debug
    if _verbosity.debug or _verbosity.verbose > 1:
        _logger.setLevel(logging.DEBUG)
    elif _verbosity.quiet:
        _logger.setLevel(logging.ERROR)
    else:
        _logger.setLevel(logging.INFO if _verbosity.verbose else logging.WARNING)


def say(*results: RenderableType) -> None:
    """Print lines and tables, unless the user asked for quiet."""
    if _verbosity.quiet:
        return
    console = _console()
    for result in results:
        if isinstance(result, str):
            console.print(printable(result), soft_wrap=True)
        else:
            console.print(result)


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar for the current activity. It is drawn only on a terminal, and leaves no trace."""
    console = _console(stderr=True)
    bar = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=_verbosity.quiet or not console.is_terminal,
    )
    # Imports and reading a model can take seconds before any step reports.
    current = {"": bar.add_task("Starting", total=None)}

    def advance(activity: str, done: int, total: int) -> None:
        if activity not in current:
            for task in current.values():
                bar.remove_task(task)
            current.clear()
            current[activity] = bar.add_task(printable(activity), total=None)
            _logger.info("%s", activity)
        # A full bar would stand still, although work goes on until the next activity.
        bar.update(current[activity], completed=min(done, 0.99 * total), total=total or None)

    with bar:
        yield advance


def report_failure(error: Exception) -> None:
    if _verbosity.debug:
        traceback.print_exception(error, file=sys.stderr)
    if isinstance(error, HwgenError):
        message = str(error)
    elif isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}."
    elif isinstance(error, MemoryError):
        message = "Out of memory. Try fewer samples or a smaller model."
    else:
        message = (
            f"hwgen failed unexpectedly ({type(error).__name__}: {error}). "
            "Run it again with --debug to see where."
        )
    _note("Error: ", "bold red", message)
