"""From the options about quantization to the quantizer's `Recipe`."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from hwgen.graph.formats import parse_format
from hwgen.quant.calibrators import CALIBRATORS
from hwgen.quant.recipe import Bits, Recipe, Widths
from hwgen.support.errors import InputError
from hwgen.support.option_types import parse_numbers
from hwgen.support.options import Options, WidthOptions


def quantization_recipe(options: Options) -> Recipe:
    """What the options ask of the quantizer."""

    def bits(table: Mapping[str, Any]) -> Bits:
        given = {key: table.get(key) for key in WidthOptions.__annotations__}
        return Bits(**given | _format(given, "weight") | _format(given, "activation"))

    def rules(tables: Mapping[str, Mapping[str, Any]] | None) -> dict[str, Bits]:
        return {name: bits(t) for name, t in (tables or {}).items() if bits(t) != Bits()}

    operators = {name.lower(): rule for name, rule in rules(options.get("operators")).items()}
    return Recipe(
        target=options.get("target") or Recipe.target,
        widths=Widths(bits(options), operators, rules(options.get("layers"))),
        calibrator=chosen_calibrator(options),
        calibrator_setting=options.get("percentile"),
        input_range=_default_range(options),
        tighten=options.get("tighten") is not False,
        repairs=_repairs(options.get("repairs")),
    )


def _format(given: Mapping[str, Any], kind: str) -> dict[str, Any]:
    """The format under its usual name, which says its width too."""
    key, width = f"{kind}_format", given[f"{kind}_bits"]
    if (name := given[key]) in (None, "int"):
        return {}
    try:
        found = parse_format(f"{name}{width}" if width and name in ("log", "mxint") else name)
    except ValueError as error:
        raise InputError(f"{key} cannot be {name!r}: {error}.") from error
    assert found is not None
    if found.block and kind == "activation":
        raise InputError(f"{key} cannot be {name!r}, since only weights come in blocks.")
    if width not in (None, found.bits) or given[f"{kind}_fraction_bits"] is not None:
        raise InputError(
            f"{key} is {name}, which has {found.bits} bits and scales of its own. Leave out "
            f"{kind}_bits and {kind}_fraction_bits."
        )
    return {key: found.name, f"{kind}_bits": None}


def chosen_calibrator(options: Mapping[str, Any]) -> str | None:
    name = options.get("calibrator") or ("percentile" if "percentile" in options else None)
    if name and name not in CALIBRATORS:
        spellings = {re.sub(r"[\W_]", "", known.lower()): known for known in CALIBRATORS}
        name = spellings.get(re.sub(r"[\W_]", "", name.lower()), name)
    return name


def _default_range(options: Options) -> tuple[float, float] | None:
    if "default_range" not in options:
        return None
    with contextlib.suppress(InputError, ValueError):
        low, high = parse_numbers("default_range", options["default_range"])
        if low < high:
            return low, high
    raise InputError(
        "default_range must be two numbers, the lower one first, as in 0,255, "
        f"not {options['default_range']!r}."
    )


def _repairs(given: Sequence[str] | None) -> tuple[str, ...] | None:
    if given is None:
        return None
    return tuple(
        name for name in re.findall(r"[^\s,;]+", " ".join(given).lower()) if name != "none"
    )
