"""What earlier runs left: the figures of cases that ran through, and a way to repeat the others."""

import hashlib
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from hwgen.api.regression.results import Figures
from hwgen.api.regression.suite import Case
from hwgen.api.regression.tools import Versions
from hwgen.steps.options.writer import write_configuration
from hwgen.support.atomic import write_atomically
from hwgen.support.errors import InputError
from hwgen.support.own_files import TOML, free_name


class Record:
    """A file per case, so that an interrupt or a second run at once loses nothing."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot keep results in {folder}: {error.strerror}. Name a folder with --output."
            ) from error

    def figures(
        self, case: Case, digest: str | None, current: Callable[[Versions], bool]
    ) -> Figures | None:
        """None unless the case's last run had this digest and `current` tools, and ran through."""
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError):
            stored = json.loads(self._file(case, ".json").read_bytes())
            numbers = all(type(value) in (int, float) for value in stored["figures"].values())
            if digest and stored["digest"] == digest and numbers and current(stored["tools"]):
                return dict(stored["figures"])
        return None

    def forget(self, case: Case) -> None:
        self._file(case, ".json").unlink(missing_ok=True)
        if TOML.origin(path := self._file(case, ".toml")) == "hwgen":
            path.unlink(missing_ok=True)

    def keep(self, case: Case, digest: str | None, figures: Figures, tools: Versions) -> None:
        content = {"case": case.name, "digest": digest, "tools": tools, "figures": figures}
        write_atomically(self._file(case, ".json"), json.dumps(content, indent=1).encode())

    def configuration(self, case: Case) -> Path:
        """Writes the case as a file for `hwgen build --config`."""
        path = self._file(case, ".toml")
        options = {**case.options, "output": path.with_suffix(""), "force": False}
        if TOML.origin(path) in ("edited", "user"):  # as while looking for the fault
            path = free_name(path, "again")
        write_configuration(path, options, {}, "A case that failed in `hwgen regress`.")
        return path

    def _file(self, case: Case, ending: str) -> Path:
        readable = re.sub(r"[^A-Za-z0-9]+", "-", case.name)[:80].strip("-") or "case"
        unique = hashlib.sha256(ascii(case.name).encode()).hexdigest()[:8]
        return self._folder / f"{readable}-{unique}{ending}"
