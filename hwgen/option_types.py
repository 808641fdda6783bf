"""How the values of options are read, whether they come from a file, a flag or Python."""

import re
from fractions import Fraction
from typing import Annotated, Any

import numpy as np
import pydantic

from hwgen.errors import InputError

Numbers = Any
"""A number, a sequence of them, or text such as "1/255" or "0.485, 0.456, 0.406"."""

# As text, 64 and "64" are the same number, and `true` is none.
AS_TEXT = pydantic.BeforeValidator(str)
AS_LIST = pydantic.BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
ANY_CASE = pydantic.BeforeValidator(lambda word: str(word).strip().lower())
Count = Annotated[int, pydantic.Field(gt=0), AS_TEXT]


def parse_numbers(key: str, given: Numbers) -> tuple[float, ...]:
    text = given if isinstance(given, str) else " ".join(map(str, np.ravel(given)))
    words = re.findall(r"[^\s,;()\[\]]+", re.sub(r"\s*/\s*", "/", text))
    try:
        ratios = [word.partition("/") for word in words or [""]]
        return tuple(float(Fraction(top) / Fraction(bottom or 1)) for top, _, bottom in ratios)
    except (ValueError, ArithmeticError) as error:
        raise InputError(
            f"{key} must be a number or one per channel, as in 1/255 or 0.485,0.456,0.406, "
            f"not {text!r}."
        ) from error
