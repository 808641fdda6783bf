"""The `sim` and `synth` sections of report.json, each tied to the files that it was found on."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from .checksums import REPORT_FILE, edited_files
from .errors import DesignChanged, FlowError
from .families import FAMILIES
from .swap import listed_files, locked, replace_file
from .target import BUILD_FOLDER, bitstream_file

PAGE_FILE = "report.html"
_DIGEST_KEY = "design_digest"
# Not whole folders: editors and vendor tools leave files there that are no part of the design.
_CORE = ("rtl/files.f", "rtl/**/*.v", "rtl/**/*.sv", "rtl/**/*.vh", "rtl/**/*.svh", "mem/*.mem")
_BENCH = ("tb/*.sv", "tb/plan.json", "tb/vectors.npz")
_PATTERNS = {
    "sim": (*_CORE, *_BENCH, "mem/*.bin", "model/*.hwg", "bus/*.v", "bus/*_driver.py"),
    "synth": _CORE,
}

log = logging.getLogger(__name__)


def opened(folder: Path) -> AbstractContextManager[None]:
    """The lock of a folder that the user named as a design's."""
    if not folder.is_dir():
        raise _not_emitted(folder, "there is no such folder")
    return locked(folder)


@contextmanager
def recording(folder: Path, section: str) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Goes around a run, and gives the function that records its result.

    Until that is called, an earlier result of the same design stays. If the design changes during
    the run, neither a result nor a failure says anything about it, and both become `DesignChanged`.
    """
    with opened(folder):
        digest = design_digest(folder, current_report(folder, renewing=section), section)

    def unchanged_report() -> dict[str, Any]:
        report = current_report(folder, renewing=section)
        if design_digest(folder, report, section) != digest:
            raise DesignChanged(folder)
        return report

    def record(result: dict[str, Any]) -> None:
        with locked(folder):
            result[_DIGEST_KEY] = digest
            _write(folder, {**unchanged_report(), section: result})

    try:
        yield record
    except Exception:
        with locked(folder):
            unchanged_report()
        raise


def current_report(folder: Path, *, renewing: str = "") -> dict[str, Any]:
    """Under the lock: report.json, once all that an earlier state of the design gave is removed."""
    report = read_report(folder)
    stale = stale_sections(folder, report)
    for section in stale:
        if section != renewing:
            log.warning("The design has changed since its `%s` result, which is dropped", section)
    _remove(folder, report, stale)
    return report


def remove_synthesis(folder: Path) -> None:
    """Under the lock."""
    report = current_report(folder)
    _remove(folder, report, ["synth"] if "synth" in report else [])


def read_report(folder: Path) -> dict[str, Any]:
    try:
        report = json.loads((folder / REPORT_FILE).read_bytes())
        report["design"]["name"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise _not_emitted(folder, f"cannot read {REPORT_FILE} ({error})") from error
    return report


def stale_sections(folder: Path, report: dict[str, Any]) -> list[str]:
    def is_stale(section: str) -> bool:
        if _DIGEST_KEY in report[section]:
            return report[section][_DIGEST_KEY] != design_digest(folder, report, section)
        # Earlier versions wrote no digest, which leaves the files' times to go by.
        written = (folder / REPORT_FILE).stat().st_mtime_ns
        files = _design_files(folder, report, section)
        return any((folder / name).stat().st_mtime_ns > written for name in files)

    return [section for section in _PATTERNS if report.get(section) and is_stale(section)]


def design_digest(folder: Path, report: dict[str, Any], section: str) -> str:
    """Of all that the section's result depends on. It is the same wherever the folder is."""
    settings = [report["design"].get("clock_mhz"), report.get("board")] * (section == "synth")
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name in _design_files(folder, report, section):
        digest.update(json.dumps(name).encode())
        digest.update(hashlib.sha256((folder / name).read_bytes()).digest())
    return digest.hexdigest()[:32]


def synthesis_products(folder: Path) -> set[str]:
    """The bitstream, and the marks by which make takes a step as done, as far as they exist."""
    try:
        name = read_report(folder)["design"]["name"]
    except FlowError:
        return set()
    bitstreams = {bitstream_file(name, family) for family in FAMILIES.values()}
    marks = {f"{BUILD_FOLDER}/{step}.passed" for step in ("synth", "pnr")}
    found = {f"{BUILD_FOLDER}/{path.name}" for path in folder.glob(f"{BUILD_FOLDER}/*")}
    return found & (bitstreams | marks)


def _design_files(folder: Path, report: dict[str, Any], section: str) -> list[str]:
    paths = (path for pattern in _PATTERNS[section] for path in folder.glob(pattern))
    names = {p.relative_to(folder).as_posix() for p in paths if not p.name.startswith(".")}
    if (folder / "rtl/files.f").is_file():
        names.update((folder / "rtl/files.f").read_text("utf-8", "replace").split())
    if section == "synth" and (board := report.get("board")):
        names.update([*board.get("sources", ()), board.get("constraints") or ""])
    return sorted(name for name in names if (folder / name).is_file())


def _remove(folder: Path, report: dict[str, Any], sections: list[str]) -> None:
    """The report changes last, so that the next command finishes what an interrupt leaves."""
    if "synth" in sections:
        for name in synthesis_products(folder):
            (folder / name).unlink(missing_ok=True)
    if sections:
        if PAGE_FILE in listed_files(folder) and not edited_files(folder, [PAGE_FILE]):
            (folder / PAGE_FILE).unlink()
        for section in sections:
            del report[section]
        _write(folder, report)


def _write(folder: Path, report: dict[str, Any]) -> None:
    replace_file(folder, REPORT_FILE, f"{json.dumps(report, indent=2)}\n".encode())


def _not_emitted(folder: Path, cause: str) -> FlowError:
    return FlowError(
        f"{folder} is not a whole folder from `hwgen emit`: {cause}. Write one with "
        "`hwgen emit MODEL -o DIR`."
    )
