"""What the frontends refuse alike, and one message for everything that is in the way."""

import math
from collections.abc import Iterable, Mapping, Sequence

from hwgen.errors import InputError
from hwgen.graph import Shape

_NAMES_SHOWN = 3
# Passes and calibration hold whole frames in memory.
_MOST_VALUES = 2**28


def check_size(shape: Shape) -> None:
    if math.prod(shape) > _MOST_VALUES:
        raise ValueError(
            f"it has a tensor of shape {shape}, and hwgen takes {_MOST_VALUES:,} "
            "values per frame; export the model for a smaller input"
        )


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
    message = "\n  ".join([f"Cannot import {model}:", *lines, *problems])
    if lines:
        message += (
            "\nReplace these operators, or end the model before them with --outputs NAME and "
            f"run the rest on the host. Supported: {', '.join(sorted(supported))}."
        )
    return InputError(message)
