"""What a target file can say. docs/formats.md explains each key."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic
from pydantic import Field

from hwgen.graph import Node
from hwgen.graph.rounding import Rounding
from hwgen.ops import OPERATORS, traits
from hwgen.support.option_types import ANY_CASE
from hwgen.support.toml_file import unknown_key


def _fraction(value: Any) -> Any:
    try:
        return float(Fraction(value.replace(" ", ""))) if isinstance(value, str) else value
    except (ValueError, ZeroDivisionError) as error:
        raise ValueError(f'{value!r} is no number; write one, or a ratio as "1/256"') from error


_Width = Annotated[int, Field(ge=1, le=16)]
_Scale = Annotated[float, Field(gt=0, allow_inf_nan=False), pydantic.BeforeValidator(_fraction)]


@dataclass(frozen=True)
class CodeType:
    """The least and the greatest code that a tensor may hold."""

    low: int
    high: int

    @property
    def bits(self) -> int:
        return (self.high - self.low).bit_length()


class _Table(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid")


class TensorRule(_Table):
    """The types of activations or of weights.

    Attributes:
        bits: The width, unless the user sets another from `least_bits` to `most_bits`.
        symmetric: The zero point is 0.
        narrow: The most negative code is not used.
        may_be_unsigned: A tensor that is never negative takes codes from 0.
        formats: The user may choose a minifloat, log or block format instead.
    """

    bits: _Width
    least_bits: _Width = 1
    most_bits: _Width = 16
    signed: bool = True
    symmetric: bool = False
    narrow: bool = False
    may_be_unsigned: bool = False
    formats: bool = False
    granularity: Annotated[Literal["tensor", "channel"], ANY_CASE] = "tensor"
    least_scale: _Scale = float(np.finfo(np.float32).tiny)

    def codes(self, bits: int | None = None, *, unsigned: bool = False) -> CodeType:
        """One bit always has the codes 0 and 1. Around a zero point of 1/2, they are ±1."""
        bits = bits or self.bits
        if unsigned or not self.signed or bits == 1:
            return CodeType(0, (1 << bits) - 1)
        return CodeType(self.narrow - (1 << bits - 1), (1 << bits - 1) - 1)

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if not self.least_bits <= self.bits <= self.most_bits:
            raise ValueError("bits must lie between least_bits and most_bits")
        if self.symmetric and not self.signed:
            raise ValueError("symmetric codes need signed = true, to hold negative values")
        return self


class BiasRule(_Table):
    bits: Annotated[int, Field(ge=8, le=64)] = 32

    def codes(self) -> CodeType:
        return CodeType(-(1 << self.bits - 1), (1 << self.bits - 1) - 1)


class OperatorRule(_Table):
    """Where an operator departs from what its traits imply.

    Attributes:
        statistics: The result gets a grid from its own range. If false, it keeps its input's.
        per_channel: The weights and bias may have a scale per channel.
        per_channel_in_groups: They may even if the layer has several `groups`.
        scale: With `zero_point`, the result's grid at the target's own width.
    """

    handled: bool = True
    statistics: bool | None = None
    per_channel: bool | None = None
    per_channel_in_groups: bool = True
    scale: _Scale | None = None
    zero_point: int = 0

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.zero_point and self.scale is None:
            raise ValueError("a fixed zero_point needs a scale")
        return self


class Target(_Table):
    """The types, granularity and rounding that a model is quantized to."""

    name: str
    rounding: Annotated[Rounding, ANY_CASE]
    power_of_two: bool = False
    quantizes: Annotated[Literal["results", "inputs"], ANY_CASE] = "results"
    activations: TensorRule
    weights: TensorRule
    bias: BiasRule = BiasRule()
    operators: dict[str, OperatorRule] = {}

    def rule(self, node: Node) -> OperatorRule:
        return self.operators.get(node.operator, OperatorRule())

    def handles(self, node: Node) -> bool:
        return self.rule(node).handled

    def leaves_in_float(self, bits: int | None) -> bool:
        """Whether an activation of this width stands in for one that the runtime keeps in float."""
        return self.quantizes == "inputs" and (bits or 0) > self.activations.bits

    def has_fixed_grid(self, node: Node) -> bool:
        rule = self.rule(node)
        return rule.scale is not None or bool(traits(node).fixed_range and rule.statistics is None)

    def keeps_grid(self, node: Node) -> bool:
        """Whether the node's result must be on the grid of its inputs."""
        stated, facts = self.rule(node).statistics, traits(node)
        if self.has_fixed_grid(node):
            return False
        return facts.keeps_scale or facts.copies if stated is None else not stated

    def needs_statistics(self, node: Node) -> bool:
        """Whether the range of the node's result has a part in choosing a grid."""
        if not self.handles(node) or self.has_fixed_grid(node):
            return False
        fill = traits(node).fill_attribute
        return not self.keeps_grid(node) or bool(fill and node.attributes.get(fill))

    def per_channel(self, node: Node) -> bool:
        """Whether the node's weights and bias have a scale per channel."""
        stated = self.rule(node).per_channel
        facts = traits(node)
        if node.attributes.get("groups", 1) > 1 and not self.rule(node).per_channel_in_groups:
            return False
        allowed = bool(facts.weighted or facts.negative_slope) if stated is None else stated
        return allowed and self.weights.granularity == "channel"

    @pydantic.model_validator(mode="after")
    def _check(self) -> Self:
        if self.activations.granularity != "tensor":
            raise ValueError('activations have one scale each; set their granularity to "tensor"')
        codes = self.activations.codes()
        for name, rule in self.operators.items():
            if name not in OPERATORS:
                raise ValueError(unknown_key(name, OPERATORS, "operator").rstrip("."))
            if not codes.low <= rule.zero_point <= codes.high:
                raise ValueError(
                    f"the zero_point of {name} must be a code from {codes.low} to {codes.high}"
                )
            if self.activations.symmetric and rule.zero_point:
                raise ValueError(f"activations are symmetric, so {name} needs zero_point = 0")
            if self.power_of_two and rule.scale and math.frexp(rule.scale)[0] != 0.5:
                raise ValueError(f"the scale of {name} must be a power of two")
        return self


def describe_fault(fault: Mapping[str, Any]) -> str:
    """One of pydantic's findings in a target file, as a sentence."""
    path = [str(part) for part in fault["loc"]]
    if fault["type"] == "value_error":
        text = (f"{'.'.join(path)}: " if path else "") + str(fault["ctx"]["error"])
        return text if text.endswith("?") else f"{text}."
    *tables, key = path
    place = f" in [{'.'.join(tables)}]" if tables else ""
    if fault["type"] == "extra_forbidden":
        kinds: dict[str, type[_Table]] = {"bias": BiasRule, "operators": OperatorRule}
        known = kinds.get(tables[0], TensorRule).model_fields if tables else Target.model_fields
        return unknown_key(key, [*known, *([] if tables else ["base"])], "key", place)
    if fault["type"] == "missing":
        return f'{key} is missing{place}. Add it, or start from a target with base = "int8".'
    if fault["type"] in ("model_type", "dict_type"):
        return f"{key} must be a table: write [{'.'.join(path)}] and its keys below it."
    return f"{key}{place} {fault['msg'].removeprefix('Input ')}, not {fault['input']!r}."
