"""Channels that need no hardware: their weights are all zero, or those of every reader are."""

from dataclasses import dataclass, field, replace

import numpy as np

from hwgen.graph import NameManager
from hwgen.integer.golden import compute, execute
from hwgen.integer.pointwise import POINTWISE, with_constants_at
from hwgen.integer.primitives import Conv, Pool, Primitive, Reduce, Reshape, Spread
from hwgen.integer.program import Program
from hwgen.integer.windows import reads_padding

_LEAST_SHARE = 1 / 8
"""Fewer of a layer's channels do not pay for the registers of a stage that puts them back."""


@dataclass
class _Region:
    """The steps in which a convolution's channels stay apart, and those that then mix them.

    Steps go by the name of their output. A flattened value holds the channels several times over.
    """

    source: str
    apart: list[str] = field(default_factory=list)
    mixing: list[str] = field(default_factory=list)


def drop_dead_channels(program: Program) -> Program:
    """What a channel without weights adds to later layers goes into their biases.

    Where a port or a later step needs the channel itself, it is put back as a constant.
    """
    dropper = _Dropper(program)
    found = {step.output: dropper.region(step.output) for step in program.steps}
    regions = list(filter(None, found.values()))
    # Dropping a channel can leave the layers on either side with more of them.
    while sum(map(dropper.drop, regions + regions[::-1])):
        pass
    for step in program.steps:
        if isinstance(step, Conv) and step.groups == 1 and not found[step.output]:
            dropper.bypass(step.output)
    return dropper.result()


class _Dropper:
    def __init__(self, program: Program) -> None:
        self._program, self._readers = program, program.readers()
        self._values = dict(program.values)
        self._steps = {step.output: step for step in program.steps}
        self._frame: dict[str, np.ndarray] = {}
        self._spreads: dict[str, Spread] = {}
        self._names = NameManager(program.values)

    def result(self) -> Program:
        steps: list[Primitive] = []
        for name, step in self._steps.items():
            steps += filter(None, [step, self._spreads.get(name)])
        return replace(self._program, values=self._values, steps=tuple(steps))

    def region(self, source: str) -> _Region | None:
        """None if the channels reach a port, or a step that needs all of them."""
        maker, region = self._steps[source], _Region(source)
        if not isinstance(maker, Conv) or maker.groups > 1:
            return None
        channels, waiting = len(maker.weights), [source]
        while waiting:
            for step in self._readers[waiting.pop()]:
                if isinstance(step, Conv) and step.groups == 1:
                    if step.format and step.format.block:  # its blocks must keep their inputs
                        return None
                    region.mixing.append(step.output)
                    continue
                if step is None or not _keeps_apart(step):
                    return None
                row = self._values[step.output].shape[-1:]
                if not row or row[0] % channels:
                    return None
                region.apart.append(step.output)
                waiting.append(step.output)
        return region

    def drop(self, region: _Region) -> bool:
        maker = self._conv(region.source)
        silent = ~maker.weights.any(axis=(1, 2, 3))
        dead = np.ones_like(silent)
        for name in region.mixing:
            unread = ~np.asarray(self._conv(name).weights.any(axis=(0, 1, 2)))
            is_even = self._even(name, bool(silent.any()))
            harmless = unread | (np.resize(silent, len(unread)) & is_even)
            dead &= harmless.reshape(-1, len(dead)).all(axis=0)
        dead[0] &= not dead.all()
        if not dead.any():
            return False

        for name in region.mixing:
            reader, inputs = self._conv(name), self._sample(self._steps[name].inputs[0])
            gone = np.resize(dead, inputs.shape[-1])
            part = replace(reader, weights=reader.weights[..., gone])
            bias = compute(part, (1, 1, len(reader.weights)), inputs[..., gone]).ravel()
            self._steps[name] = replace(reader, weights=reader.weights[..., ~gone], bias=bias)
        self._narrow(region, dead)
        return True

    def bypass(self, source: str) -> None:
        """Compute only the channels with weights, and put the others back after the rescale."""
        maker, region, last = self._conv(source), _Region(source), source
        dead = ~np.asarray(maker.weights.any(axis=(1, 2, 3)))
        dead[0] &= not dead.all()
        if dead.mean() < _LEAST_SHARE or dead.sum() * maker.weights[0].size < len(dead):
            return
        while len(after := self._readers[last]) == 1 and isinstance(after[0], POINTWISE):
            fixed = self._sample(after[0].output)[0][..., dead]
            if (fixed != fixed[0, 0]).any():
                break
            last = after[0].output
            region.apart.append(last)

        whole, live = self._values[last], self._names.claim(f"{last}_live")
        self._spreads[last] = Spread(
            name=maker.name,
            inputs=(live,),
            output=last,
            sources=maker.sources,
            places=np.flatnonzero(~dead),
            constants=np.where(dead, self._sample(last)[0, 0, 0], 0),
        )
        self._narrow(region, dead)
        self._steps[last] = replace(self._steps[last], output=live)
        self._values[live], self._values[last] = replace(self._values[last], name=live), whole

    def _narrow(self, region: _Region, dead: np.ndarray) -> None:
        for name in (region.source, *region.apart):
            step, value = self._steps[name], self._values[name]
            kept = np.flatnonzero(~np.resize(dead, value.shape[-1]))
            if isinstance(step, Conv):
                groups = 1 if name == region.source else len(kept)
                step = replace(
                    step, weights=step.weights[kept], bias=step.bias[kept], groups=groups
                )
            self._steps[name] = with_constants_at(step, [kept])
            self._frame[name] = self._sample(name)[..., kept]
            self._values[name] = replace(value, shape=(*value.shape[:-1], len(kept)))

    def _even(self, name: str, needed: bool) -> np.ndarray:
        """Which inputs of a convolution would add the same at every position, if they are fixed."""
        reader, result = self._conv(name), self._values[name].shape
        if not needed or result[:2] == (1, 1):
            return np.array(needed)
        inputs = self._sample(reader.inputs[0])[0]
        level = reader.fill if reads_padding(reader, inputs.shape, result) else inputs[0, 0]
        return (inputs == level).all(axis=(0, 1))

    def _sample(self, name: str) -> np.ndarray:
        """A value for one frame. Any frame shows the channels that do not depend on it."""
        if not self._frame:
            values = self._program.values
            inputs = (values[port.value] for port in self._program.inputs)
            codes = {value.name: np.full((1, *value.shape), value.range.low) for value in inputs}
            self._frame = execute(self._program, codes, values)
        return self._frame[name]

    def _conv(self, name: str) -> Conv:
        step = self._steps[name]
        assert isinstance(step, Conv)
        return step


def _keeps_apart(step: Primitive) -> bool:
    if isinstance(step, Conv):
        return step.groups == len(step.weights) and step.weights.shape[3] == 1
    return isinstance(step, (Pool, Reduce, Reshape, *POINTWISE))
