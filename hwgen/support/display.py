"""How models, designs and results show themselves at a prompt and in a notebook."""

import dataclasses
import html
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from hwgen.support.wording import counted, printable

_Class = TypeVar("_Class", bound=type)

_MOST_ITEMS, _MOST_ROWS, _MOST_CHARACTERS = 4, 200, 60


def shown(kind: _Class) -> _Class:
    """Gives a dataclass or dictionary a one-line `repr`, and tables for a notebook.

    Both show its fields, or else what its method `_overview` returns.
    """
    for name, method in (("__repr__", _line), ("_repr_html_", _page)):
        setattr(kind, name, method)
    return kind


def _fields(value: Any) -> Mapping[str, Any]:
    if hasattr(value, "_overview"):
        return value._overview()
    if isinstance(value, Mapping):
        return value
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _is_record(value: Any) -> bool:
    return isinstance(value, Mapping) or dataclasses.is_dataclass(value)


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, str | tuple | list | Mapping) and not value)


def _stated(value: Any) -> dict[str, Any]:
    return {key: part for key, part in _fields(value).items() if not _is_empty(part)}


def _brief(value: Any, *, nested: bool = False) -> str:
    """A few words, however large the value is."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, float | np.floating):
        return f"{value:.4g}"
    if hasattr(value, "_repr_html_") and not nested:
        return repr(value)
    if dataclasses.is_dataclass(value):
        return f"{type(value).__name__}(...)"
    if isinstance(value, Mapping | tuple | list):
        parts = value.values() if isinstance(value, Mapping) else value
        if not nested and not any(map(_is_record, parts)) and len(value) <= _MOST_ITEMS:
            if isinstance(value, Mapping):
                pairs = (f"{_brief(k)}: {_brief(v, nested=True)}" for k, v in value.items())
                return f"{{{', '.join(pairs)}}}"
            return f"({', '.join(_brief(part, nested=True) for part in value)})"
        if not all(isinstance(part, int) for part in value) or len(value) > 2 * _MOST_ITEMS:
            return f"<{counted(len(value), 'item')}>"
    text = repr(value)
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}..."


def _line(self: Any) -> str:
    parts = (f"{key}={_brief(value)}" for key, value in _stated(self).items())
    return f"{type(self).__name__}({', '.join(parts)})"


def _text(value: Any) -> str:
    text = "" if value is None else value if isinstance(value, str) else _brief(value)
    # A notebook would typeset what stands between dollar signs.
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def _table(caption: str, header: Sequence[Any], rows: Iterable[Sequence[Any]], count: int) -> str:
    def row(tag: str, cells: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{_text(cell)}</{tag}>' for cell in cells)}</tr>"

    lines = [row("th", header)] if header else []
    lines += [row("td", cells) for cells in islice(rows, _MOST_ROWS)]
    lines += [row("td", [f"and {count - _MOST_ROWS:,} more"])] * (count > _MOST_ROWS)
    return f"<table><caption><b>{_text(caption)}</b></caption>{''.join(lines)}</table>"


def _page(self: Any) -> str:
    """A table of the plain fields, and one for each field that holds more."""
    plain, further = [], []
    for key, value in _stated(self).items():
        named = isinstance(value, Mapping)
        parts = [*value.values()] if named else value if isinstance(value, tuple | list) else []
        if hasattr(value, "_repr_html_"):
            further.append(value._repr_html_())
        elif parts and all(map(_is_record, parts)):
            records = [*map(_fields, parts)]
            if named:
                records = [{"": name, **each} for name, each in zip(value, records, strict=True)]
            header = [*dict.fromkeys(column for record in records for column in record)]
            rows = ([record.get(column) for column in header] for record in records)
            further.append(_table(key, header, rows, len(records)))
        elif _is_record(value):
            further.append(_table(key, (), _stated(value).items(), len(_stated(value))))
        else:
            plain.append((key, value))
    return f"<div>{_table(type(self).__name__, (), plain, len(plain))}{''.join(further)}</div>"
