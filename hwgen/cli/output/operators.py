"""What the registries say about operators, for a terminal and as docs/operators.md."""

import difflib
import textwrap
from collections.abc import Iterable, Iterator
from fractions import Fraction

from hwgen.cli.output.text import Lines, table
from hwgen.frontends import onnx, tflite
from hwgen.frontends.tflite.call import FOLDERS
from hwgen.ops import OPERATORS
from hwgen.quant import TARGETS
from hwgen.support.errors import InputError

_WIDTH = 100
_ON_CONSTANTS = "TFLite, on shapes and constants only"

_INTRODUCTION = """\
# Operators

<!-- Written by `make pages`. Edit an operator's `summary` and `limits`, not this page. -->

`hwgen ops` prints these lists, with the operators of your [plug-ins](developing.md#plug-ins),
and `hwgen ops NAME` looks one up. The guide to models describes
[their error and special values](models.md#how-operators-behave-in-integers), and
[the evidence](evidence.md#operators) says how they are tested.

## What hwgen reads

An importer turns each of these into one or more of hwgen's own operators, whose limits then apply.
A negation, a hard-sigmoid and a batch norm, for example, become `mul`, `add` and `clip`."""

_OWN_OPERATORS = """\
## What hwgen builds

These names appear in `hwgen inspect`, in [targets](quantization.md#targets) and in rules for
[widths](quantization.md#widths). Operators that depend on a layout have their channels last."""

_FIXED_GRIDS = """\
## Fixed result grids

These results have the same scale and zero point whatever the calibration data."""


def describe_operators() -> Lines:
    yield table(
        {"Operator": name, "Meaning": OPERATORS[name].summary} for name in sorted(OPERATORS)
    )
    for source, names in _imported().items():
        yield textwrap.fill(f"{source}: {', '.join(names)}", _WIDTH, subsequent_indent="  ")
    yield "hwgen ops NAME shows an operator's limits."


def describe_operator(typed: str) -> Lines:
    """`typed` is hwgen's name or a format's, in any letter case, with or without underscores."""
    own = [name for name in OPERATORS if _plain(name) == _plain(typed)]
    imported = [
        f"{name} is read from {source}."
        for source, names in _imported().items()
        for name in names
        if _plain(typed) in (_plain(name), _plain(name.rpartition(".")[2]))
    ]
    if not own and not imported:
        known = {_plain(name): name for name in (*tflite.IMPORTERS, *onnx.IMPORTERS, *OPERATORS)}
        nearest = [known[key] for key in difflib.get_close_matches(_plain(typed), known)]
        advice = f"The nearest: {', '.join(nearest)}. " if nearest else ""
        raise InputError(
            f"hwgen has no operator named {typed!r}. {advice}hwgen ops lists them all."
        )
    for name in own:
        operator = OPERATORS[name]
        yield f"{name}: {operator.summary}" if operator.summary else name
        if operator.limits:
            yield f"Limits: {operator.limits}"
        for target, grid in _fixed_grids(name).items():
            yield f"Scale and zero point in {target}: {grid}"
    yield from imported


def operators_page() -> str:
    operators = sorted(OPERATORS.items())
    grids = {name: found for name, _ in operators if (found := _fixed_grids(name))}
    targets = [target for target in TARGETS if any(target in found for found in grids.values())]
    sections = [
        _INTRODUCTION,
        _markdown(
            ("Format", "Operators"),
            (
                (source, ", ".join(f"`{name}`" for name in names))
                for source, names in _imported().items()
            ),
        ),
        _OWN_OPERATORS,
        _markdown(
            ("Operator", "Meaning", "Limits"),
            ((f"`{name}`", operator.summary, operator.limits) for name, operator in operators),
        ),
        _FIXED_GRIDS,
        _markdown(
            ("Operator", *(f"`{target}`" for target in targets)),
            (
                (f"`{name}`", *(found.get(target, "") for target in targets))
                for name, found in grids.items()
            ),
        ),
    ]
    return "\n\n".join(sections) + "\n"


def _imported() -> dict[str, list[str]]:
    return {
        "ONNX": sorted(name for name in onnx.IMPORTERS if "." not in name),
        "ONNX, outside the standard": sorted(name for name in onnx.IMPORTERS if "." in name),
        "TFLite": sorted(tflite.IMPORTERS),
        _ON_CONSTANTS: sorted(set(FOLDERS) - set(tflite.IMPORTERS)),
    }


def _fixed_grids(operator: str) -> dict[str, str]:
    rules = {name: target.operators.get(operator) for name, target in TARGETS.items()}
    return {
        name: f"{Fraction(rule.scale).limit_denominator(1 << 20)}, {rule.zero_point}"
        for name, rule in rules.items()
        if rule and rule.scale
    }


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name)).lower()


def _markdown(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    def lines() -> Iterator[str]:
        for row in (headings, ("---",) * len(headings), *rows):
            cells = (" ".join(cell.split()).replace("|", r"\|") for cell in row)
            yield f"| {' | '.join(cells)} |"

    return "\n".join(lines())
