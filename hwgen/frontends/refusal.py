"""The messages with which frontends refuse a model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from hwgen.support.errors import InputError

_NAMES_SHOWN = 3
_PROBLEMS_SHOWN = 20


@contextmanager
def refusing(model: object) -> Iterator[None]:
    """For checks of the whole model, whose `ValueError` has the cause and the way forward."""
    try:
        yield
    except ValueError as error:
        raise InputError(f"Cannot import {model}: {error}.") from error


def first_line(error: BaseException) -> str:
    """Of another library's message, to quote within a sentence."""
    return str(error).strip().partition("\n")[0].rstrip(".")


def root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return first_line(error) or type(error).__name__


def import_refusal(
    model: str,
    unsupported: Mapping[str, Sequence[str]],
    problems: Sequence[str],
    supported: Iterable[str],
) -> InputError:
    """`unsupported` has the names of the layers that use each operator."""
    lines = []
    for operator, names in unsupported.items():
        more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
        shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
        lines.append(f"{operator} is an unsupported operator (in {shown}{more}).")
    if (rest := len(problems) - _PROBLEMS_SHOWN) > 0:
        problems = [*problems[:_PROBLEMS_SHOWN], f"And {rest:,} more."]
    message = "\n  ".join([f"Cannot import {model}:", *lines, *problems])
    if lines:
        message += (
            "\nReplace these operators, or end the model before them with --outputs NAME and "
            f"run the rest on the host. Supported: {', '.join(sorted(supported))}."
        )
    return InputError(message)
