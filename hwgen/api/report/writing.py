"""Puts the page into a file that is not the user's own."""

from contextlib import suppress
from pathlib import Path

from hwgen.api.report.facts import read_facts
from hwgen.api.report.page import render_page
from hwgen.api.report.quantization import Errors, errors_on_data, errors_on_stored_frames
from hwgen.backend.flow.checksums import checksum, checksum_file, checksum_lines, stored_checksums
from hwgen.backend.flow.errors import FlowError
from hwgen.backend.flow.results import PAGE_FILE, current_report, opened
from hwgen.backend.flow.swap import FILE_LIST, listed_files, swap
from hwgen.sim.plan import Plan
from hwgen.steps.options.reading import resolve
from hwgen.steps.preparing import Model
from hwgen.support.errors import InputError, cannot_write
from hwgen.support.option_tables import CsvOptions, ImageOptions
from hwgen.support.options import Data, FilePath, SimOptions
from hwgen.support.outputs import check_destination
from hwgen.support.own_files import PAGE, check_replaceable, make_way, write_own
from hwgen.support.progress import Progress, no_progress

_SAMPLES = 64


def write_report(
    directory: FilePath,
    output: FilePath | None = None,
    *,
    data: Data = None,
    samples: int | None = None,
    source: "Model | None" = None,
    images: ImageOptions | None = None,
    csv: CsvOptions | None = None,
    accept_scale: bool | None = None,
    force: bool | None = False,
    progress: Progress = no_progress,
) -> Path:
    """Write the page about an emitted design, by default as its report.html, and return its path.

    Quantization error is measured on the first `samples` (64) of `data`, or else on the folder's
    stored frames. `source` is the float model to measure against; it needs `data`.
    """
    if data is None and (source is not None or samples is not None):
        raise InputError("--source and --samples need --data DATA, the inputs to measure on.")
    if samples is not None and samples < 1:
        raise InputError(f"The number of samples must be at least 1, not {samples}.")
    reading = {"data": data, "accept_scale": accept_scale, "images": images, "csv": csv}
    data = resolve(reading, SimOptions).get("data")
    folder = Path(directory)
    path = folder / PAGE_FILE if output is None else Path(output)
    try:
        # Held throughout, so that the page is of one design and the next emit finds it listed.
        with opened(folder):
            with suppress(OSError):  # a folder that cannot be written can still be described
                current_report(folder)
            facts = read_facts(folder)
            check_destination(path, [data, source])
            check_replaceable(path, PAGE, force)
            errors = _errors(folder, facts.plan, data, samples, source, progress)
            page = render_page(facts, errors, str(folder))
            if path.name == PAGE_FILE and path.parent.resolve() == folder.resolve():
                make_way(path, PAGE, force)
                _add_to_folder(folder, PAGE.sealed(page))
            else:
                write_own(path, page, PAGE, force)
    except FlowError as error:
        raise InputError(str(error)) from error
    except OSError as error:
        raise cannot_write(path, error) from error
    return path


def _errors(
    folder: Path,
    plan: Plan,
    data: Data,
    samples: int | None,
    source: "Model | None",
    progress: Progress,
) -> Errors | str:
    """The quantization errors, or why the stored frames give none."""
    if data is not None:
        return errors_on_data(folder, plan, data, samples or _SAMPLES, source, progress)
    try:
        return errors_on_stored_frames(folder, plan, progress)
    except InputError as error:
        return str(error)


def _add_to_folder(folder: Path, page: bytes) -> None:
    """The next emit removes what the folder's list names, so the page goes with its design."""
    names = sorted({*listed_files(folder), PAGE_FILE})
    checksums = stored_checksums(folder) | {PAGE_FILE: checksum(PAGE_FILE, page)}
    files = {
        PAGE_FILE: page,
        FILE_LIST: "".join(f"{name}\n" for name in names).encode(),
        checksum_file(): checksum_lines(checksums),
    }
    swap(folder, [name for name in files if (folder / name).exists()], files)
