"""The options of every step, from a TOML file and from flags or keyword arguments.

An option has the same name in all three. A new one is a line in one of the classes below.
"""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from pydantic import Field, SkipValidation
from typing_extensions import TypedDict  # pydantic refuses typing's before Python 3.12

from hwgen.board import is_board_file
from hwgen.errors import InputError
from hwgen.graph import Graph
from hwgen.graph.pixels import Preprocessing
from hwgen.mapping.goal import Folding, Goal
from hwgen.mapping.ports import PortStyle
from hwgen.quant.recipe import Bits, Recipe, Widths
from hwgen.quant.targets import is_target_file
from hwgen.toml_file import read_toml, unknown_key

FilePath = str | os.PathLike[str]
Data = Any
"""A file's path, an array with samples first, or a mapping of such arrays by name."""
Numbers = Any
"""A number, a sequence of them, or text such as "1/255" or "0.485, 0.456, 0.406"."""


# As text, 64 and "64" are the same number, and `true` is none.
_AS_TEXT = pydantic.BeforeValidator(str)
_AS_LIST = pydantic.BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
_ANY_CASE = pydantic.BeforeValidator(lambda word: str(word).strip().lower())
Count = Annotated[int, Field(gt=0), _AS_TEXT]
Rate = Annotated[float, Field(gt=0, allow_inf_nan=False), _AS_TEXT]
Amount = Annotated[int, Field(ge=0), _AS_TEXT]
Duration = Annotated[str, _AS_TEXT]
Width = Annotated[int, Field(ge=1, le=16), _AS_TEXT]
FractionBits = Annotated[int, Field(ge=-32, le=32), _AS_TEXT]


class WidthOptions(TypedDict, total=False):
    """The fields of `Bits`: at the top, in `[operators.NAME]` and in `[layers."PATTERN"]`."""

    weight_bits: Width | None
    activation_bits: Width | None
    weight_fraction_bits: FractionBits | None
    activation_fraction_bits: FractionBits | None


class LayerOptions(WidthOptions, total=False):
    """A `[layers."NAME"]` table. These keys are the fields of `Folding`."""

    inputs: Count
    outputs: Count
    groups: Count
    kernel_rows: Count
    kernel_columns: Count
    pixels: Count


class QuantizeOptions(WidthOptions, total=False):
    config: SkipValidation[FilePath | None]
    example_input: Any
    outputs: Annotated[Sequence[str], _AS_LIST] | None
    calibrate: Data
    target: Annotated[FilePath, pydantic.PlainValidator(str)] | None
    operators: dict[str, WidthOptions] | None
    layers: dict[str, LayerOptions] | None
    pixel_scale: Numbers
    pixel_mean: Numbers
    pixel_std: Numbers
    pixel_inputs: Annotated[Sequence[str], _AS_LIST] | None


class EmitOptions(QuantizeOptions, total=False):
    name: str | None
    board: Annotated[FilePath, pydantic.PlainValidator(str)] | None
    clock: Rate | None
    multipliers: Count | None
    interval: Count | None
    fps: Rate | None
    latency: Duration | None
    max_logic: Count | None
    max_dsp: Amount | None
    max_bram: Amount | None
    input_width: Count | None
    output_width: Count | None
    framing: Annotated[Literal["frame", "video", "none"], _ANY_CASE] | None
    reset: Annotated[Literal["high", "low"], _ANY_CASE] | None


class SimOptions(TypedDict, total=False):
    data: Data
    samples: Count | None
    stalls: Annotated[float, Field(ge=0, lt=1)] | None
    seed: Annotated[int, Field(ge=0)] | None
    waves: bool | None
    netlist: bool | None


class SynthOptions(TypedDict, total=False):
    route: bool | None
    route_seed: Annotated[Amount, Field(lt=2**31)] | None
    time_limit: Rate | None


@pydantic.with_config(pydantic.ConfigDict(extra="forbid", arbitrary_types_allowed=True))
class Options(EmitOptions, SimOptions, SynthOptions, total=False):
    """Everything that `build` takes. None is the same as leaving an option out."""


_VALIDATOR = pydantic.TypeAdapter(Options)
_GOALS = ("multipliers", "interval", "fps", "latency")
_TIME_PREFIXES = {"": 1, "m": 1e-3, "u": 1e-6, "μ": 1e-6, "n": 1e-9}
_PATHS = ("calibrate", "data")
_NOT_IN_FILES = ("config", "example_input")


def resolve(given: Mapping[str, Any], accepted: Any) -> Options:
    """The options of the file `given["config"]`, overridden by the others in `given`.

    `accepted` is the class that lists what the caller's step takes. A file may hold the options
    of every step, so that one file serves all commands.
    """
    for key in given:
        if key not in accepted.__annotations__:
            raise InputError(unknown_key(key, list(accepted.__annotations__), "option"))
    flags = _validate({key: value for key, value in given.items() if value is not None})
    stored = _read_file(Path(flags["config"])) if "config" in flags else {}
    if any(goal in flags for goal in _GOALS):
        stored = {key: value for key, value in stored.items() if key not in _GOALS}
    merged: Any = stored | flags
    for key in ("layers", "operators"):
        tables = merged[key] = stored.get(key, {})
        for name, settings in flags.get(key, {}).items():
            tables[name] = tables.get(name, {}) | settings
    return merged


def quantization_recipe(options: Options) -> Recipe:
    """What the options ask of the quantizer."""

    def bits(table: Mapping[str, Any]) -> Bits:
        return Bits(**{key: table.get(key) for key in WidthOptions.__annotations__})

    def rules(tables: Mapping[str, Mapping[str, Any]] | None) -> dict[str, Bits]:
        return {name: bits(t) for name, t in (tables or {}).items() if bits(t) != Bits()}

    operators = {name.lower(): rule for name, rule in rules(options.get("operators")).items()}
    return Recipe(
        target=options.get("target") or Recipe.target,
        widths=Widths(bits(options), operators, rules(options.get("layers"))),
    )


def design_goal(options: Options) -> Goal:
    """What the options ask of the mapper."""
    fields = {field.name for field in dataclasses.fields(Folding)}
    layers: Mapping[str, Mapping[str, Any]] = options.get("layers") or {}
    return Goal(
        multipliers=options.get("multipliers"),
        interval=options.get("interval"),
        fps=options.get("fps"),
        latency=_seconds(latency) if (latency := options.get("latency")) else None,
        max_logic=options.get("max_logic"),
        max_dsp=options.get("max_dsp"),
        max_bram=options.get("max_bram"),
        clock_mhz=options.get("clock") or Goal.clock_mhz,
        ports=PortStyle(
            input_width=options.get("input_width"),
            output_width=options.get("output_width"),
            framing=options.get("framing") or "frame",
            reset_low=options.get("reset") == "low",
        ),
        foldings={
            name: Folding(**factors)
            for name, settings in layers.items()
            if (factors := {key: settings[key] for key in fields & settings.keys()})
        },
    )


def preprocessing(options: Options, graph: Graph) -> dict[str, Preprocessing]:
    """What the `pixel_` options ask for, by input."""
    given: Mapping[str, Any] = options
    keys = [key for key in ("scale", "mean", "std") if f"pixel_{key}" in given]
    names = options.get("pixel_inputs")
    if not keys and not names:
        return {}
    if not set(names or ()) <= set(graph.inputs) or (not names and len(graph.inputs) > 1):
        raise InputError(
            "Name the inputs that take pixels with --pixel-inputs. The model has "
            f"{', '.join(map(repr, graph.inputs))}."
        )
    step = Preprocessing(**{key: _numbers(f"pixel_{key}", given[f"pixel_{key}"]) for key in keys})
    if 0 in (*step.scale, *step.std):
        raise InputError("pixel_scale and pixel_std cannot be 0. Their default is 1.")
    return dict.fromkeys(names or graph.inputs, step)


def _numbers(key: str, given: Numbers) -> tuple[float, ...]:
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


def _seconds(duration: str) -> float:
    match = re.fullmatch(r"([\d.]+(?:e[-+]?\d+)?)\s*([mμun]?)s", duration.strip().casefold())
    try:
        if match and float(match[1]) > 0:
            return float(match[1]) * _TIME_PREFIXES[match[2]]
    except ValueError:
        pass
    raise InputError(
        f"latency must be a time with its unit, as in 0.3ms, 250us or 80ns, not {duration!r}."
    )


def _read_file(path: Path) -> dict[str, Any]:
    stored = read_toml(path, "configuration")
    for key in _NOT_IN_FILES:
        if key in stored:
            raise InputError(f"{path}: {key!r} cannot be set in a file. Remove that line.")
    stored = _validate(stored, path)
    for key in _PATHS:
        if key in stored:
            if not isinstance(stored[key], str):
                raise InputError(f"{path}: {key} must be a file's path in quotes.")
            stored[key] = path.parent / Path(stored[key]).expanduser()
    if "target" in stored and is_target_file(stored["target"]):
        stored["target"] = path.parent / Path(stored["target"]).expanduser()
    if "board" in stored and is_board_file(stored["board"]):
        stored["board"] = path.parent / Path(stored["board"]).expanduser()
    return stored


def _validate(values: dict[str, Any], file: Path | None = None) -> dict[str, Any]:
    prefix = f"{file}: " if file else ""
    try:
        checked: dict[str, Any] = dict(_VALIDATOR.validate_python(values))
    except pydantic.ValidationError as error:
        faults = [prefix + _describe(fault) for fault in error.errors()]
        raise InputError("\n".join(faults)) from error
    goals = [goal for goal in _GOALS if goal in checked]
    if len(goals) > 1:
        raise InputError(
            f"{prefix}{' and '.join(goals)} each set the design's speed. Give only one of them."
        )
    return checked


def _describe(fault: Mapping[str, Any]) -> str:
    if fault["loc"][0] == "outputs":
        return 'outputs must name tensors or layers, as in outputs = ["logits"].'
    *tables, key = (str(part) for part in fault["loc"])
    place = f' in [{tables[0]}."{tables[1]}"]' if len(tables) > 1 else ""
    if fault["type"] == "extra_forbidden" and tables and isinstance(fault["input"], dict):
        return f'A layer name with dots needs quotes: write [layers."{tables[1]}.{key}"].'
    if fault["type"] == "extra_forbidden":
        table = WidthOptions if tables[:1] == ["operators"] else LayerOptions
        known = (table if tables else Options).__annotations__
        return unknown_key(key, [k for k in known if k not in _NOT_IN_FILES], "key", place)
    if fault["type"] == "dict_type":
        if fault["loc"][0] == "operators":
            return f"{key} must be a table: write [operators.conv] and its keys below it."
        return f'{key} must be a table: write [layers."NAME"] and the layer\'s keys below it.'
    rule = fault["msg"].removeprefix("Input ")
    rule = rule if fault["type"] == "literal_error" else rule.partition(", ")[0]
    return f"{key}{place} {rule}, not {str(fault['input']) or 'empty'}."
