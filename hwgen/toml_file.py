"""Reading the TOML files that users write."""

import difflib
import os
import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any

from hwgen.errors import InputError


def names_a_file(name_or_path: str | os.PathLike[str]) -> bool:
    """Whether the user gave a path, and not the name of something built in."""
    path = Path(name_or_path)
    return bool(path.suffix) or len(path.parts) > 1


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8, as TOML asks.") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Write one `key = value` per line, with text in "
            "quotes and Windows paths in single quotes."
        ) from error


def unknown_key(key: str, known: Collection[str], kind: str, place: str = "") -> str:
    nearest = difflib.get_close_matches(key.lower(), known, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"Known: {', '.join(known)}."
    return f"There is no {kind} {key!r}{place}. {advice}"
