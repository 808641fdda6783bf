"""`--fastest` means the fastest design that routes, which only the tools can tell."""

import logging
from collections.abc import Callable
from typing import TypeVar

from hwgen.backend.synthesis import TooLargeError
from hwgen.support.errors import InputError
from hwgen.support.options import Options

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_STEP = 0.85
_MOST_STEPS = 4


def largest_that_routes(
    settings: Options, emit: Callable[[Options], int], finish: Callable[[], Result]
) -> Result:
    """Repeats both with less logic while `finish` finds the design too large.

    `emit` writes the design and gives the logic cells of its core.
    """
    cells = emit(settings)
    for _ in range(_MOST_STEPS if settings.get("fastest") else 0):
        try:
            return finish()
        except TooLargeError as failure:
            limit = int(_STEP * cells)
            cause = " ".join(str(failure).splitlines()[:2])
            log.warning("%s Trying again with --max-logic %d.", cause, limit)
            try:
                cells = min(limit, emit(settings | {"max_logic": limit}))
            except InputError:  # there is no smaller design
                raise failure from None
    return finish()
