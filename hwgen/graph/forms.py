"""Whether a value that was read from a file has the form that the code relies on."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any, get_type_hints

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

_EXACT = ConfigDict(strict=True, extra="forbid", arbitrary_types_allowed=True)


def fits(value: Any, form: Any) -> bool:
    """`form` is a type annotation. NumPy's numbers count as Python's, and 0 and 1 as flags."""
    adapter = _adapter(bool | int if form is bool else form)
    for convert in (tuple, _plain):
        with suppress(ValidationError):
            return bool(adapter.validate_python(convert((value,))))
    return False


def fits_fields(record: Mapping[str, Any], kind: type) -> bool:
    """Whether the dataclass `kind` takes `record` as its keywords, and their forms fit."""
    forms = get_type_hints(kind)
    with suppress(TypeError):
        return all(fits(value, forms[key]) for key, value in vars(kind(**record)).items())
    return False


@cache
def _adapter(form: Any) -> TypeAdapter[Any]:
    # A dataclass or a TypedDict takes the configuration only from a type around it.
    return TypeAdapter(tuple[form], config=_EXACT)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    if isinstance(value, Mapping):
        return {key: _plain(entry) for key, entry in value.items()}
    return value.item() if isinstance(value, np.generic) else value
