"""Puts files into a folder, all or none, and loses none that the user wrote or edited."""

import itertools
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path, PurePosixPath

from hwgen.backend.emit.names import Files
from hwgen.backend.flow.checksums import (
    checksum,
    checksum_file,
    checksum_lines,
    edited_files,
    stored_checksums,
)
from hwgen.backend.flow.swap import FILE_LIST, listed_files, locked, swap
from hwgen.support.errors import InputError, cannot_write

_COPIES = ".hwgen-replaced"
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MOST_NAMES = 20
_log = logging.getLogger(__name__)


def check_unedited(directory: Path, force: bool | None, listing: str = FILE_LIST) -> None:
    """Refuses, before the work is done, a folder that `write_folder` would refuse for its edits."""
    try:
        if directory.is_dir() and not force:
            with locked(directory):
                _refuse_edited(directory, listed_files(directory, listing), listing)
    except OSError as error:
        raise cannot_write(directory, error) from error


def write_folder(
    directory: Path,
    files: Files,
    listing: str = FILE_LIST,
    products: Callable[[Path], set[str]] = lambda directory: set(),
    *,
    force: bool | None = False,
    spare_unchanged: bool = False,
) -> None:
    """The file `listing` names what was written, which the next call may replace if unedited.

    `products` names what tools have made of the old files. It goes with them. With
    `spare_unchanged`, a file that keeps its bytes also keeps its date, so make rebuilds nothing.
    """
    _refuse_device_names(files)
    checksums = {name: checksum(name, content) for name, content in files.items()}
    try:
        if directory.exists() and not directory.is_dir():
            raise InputError(f"{directory} is a file. Name a folder to write the design to.")
        with ExitStack() as cleanup:
            _make_folder(directory, cleanup)
            with locked(directory):
                owned = listed_files(directory, listing)
                if not force:
                    _refuse_edited(directory, owned, listing)
                foreign = _foreign_files(directory, files, owned, force)
                stored = stored_checksums(directory, listing)
                copies = _copies(directory, (owned - stored.keys()) | foreign, files)
                same = {
                    n
                    for n in owned
                    if spare_unchanged and files.get(n) == (directory / n).read_bytes()
                }
                # An edit that is spared is still the user's, and the next call must know that.
                checksums |= {name: stored[name] for name in same & stored.keys()}
                records = {
                    listing: "".join(f"{name}\n" for name in sorted(files)).encode(),
                    checksum_file(listing): checksum_lines(checksums),
                }
                outgoing = owned | foreign | {n for n in records if (directory / n).is_file()}
                if listing in outgoing:
                    outgoing |= products(directory)
                changed = {name: text for name, text in files.items() if name not in same}
                swap(directory, outgoing - same, changed | records | copies)
    except OSError as error:
        raise cannot_write(directory, error) from error
    if copies:
        place = directory.joinpath(*PurePosixPath(min(copies)).parts[:2])
        _log.warning("Replaced files that may hold your work are kept in %s", place)


def _refuse_edited(directory: Path, owned: set[str], listing: str) -> None:
    if edited := edited_files(directory, owned, listing):
        raise InputError(
            f"{directory} holds edits to {_named(edited)}, which writing it again would lose. "
            "Choose another folder, or replace the edited files with --force."
        )


def _foreign_files(directory: Path, files: Files, owned: set[str], force: bool | None) -> set[str]:
    """The user's own files that are in the way. Only with `force` is that no error."""
    # A file system that ignores case finds a file of ours under its new spelling too.
    ours = {(directory / name).lstat().st_ino for name in owned}
    present = {name: directory / name for name in files if os.path.lexists(directory / name)}
    foreign = {name for name, path in present.items() if path.lstat().st_ino not in ours}
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents[:-1]}
    fixed = {n for n in folders if (directory / n).is_symlink() or (directory / n).is_file()}
    fixed |= {name for name in foreign if not present[name].is_file()}
    if fixed or (foreign and not force):
        replacing = "" if fixed else " With --force, hwgen replaces it and keeps a copy."
        raise InputError(
            f"{directory} holds {_named(foreign | fixed)}, which hwgen did not write and will not "
            f"replace. Move that away, or choose another folder.{replacing}"
        )
    return foreign


def _copies(directory: Path, names: set[str], files: Files) -> Files:
    """Those of `names` that are about to change, by their paths in a new folder of copies."""
    places = (f"{_COPIES}/{number}" for number in itertools.count(1))
    place = next(place for place in places if not os.path.lexists(directory / place))
    # An edited list could spell a name so that its copy lands elsewhere.
    old = {os.path.relpath(directory / name, directory): name for name in names}
    contents = {Path(path).as_posix(): (directory / n).read_bytes() for path, n in old.items()}
    return {f"{place}/{name}": was for name, was in contents.items() if files.get(name) != was}


def _refuse_device_names(files: Files) -> None:
    devices = [name for name in files if _WINDOWS_DEVICE.fullmatch(PurePosixPath(name).name)]
    if devices and sys.platform == "win32":
        raise InputError(
            f"Windows takes {_named(devices)} for a device. Give the design another name with "
            "--name, or rename the model's file."
        )


def _named(names: Iterable[str]) -> str:
    listed = sorted(names)
    more = f" and {len(listed) - _MOST_NAMES} more" if len(listed) > _MOST_NAMES else ""
    return ", ".join(listed[:_MOST_NAMES]) + more


def _make_folder(folder: Path, cleanup: ExitStack) -> None:
    """Creates the folder, and removes it in the end if it is still empty."""
    if not folder.is_dir():
        if folder.parent != folder:  # a drive that does not exist is its own parent
            _make_folder(folder.parent, cleanup)
        folder.mkdir(exist_ok=True)
        cleanup.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
