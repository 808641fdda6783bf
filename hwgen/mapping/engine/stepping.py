"""A program with state in the form that an engine runs: one step of a sequence at a time.

A loop is either *rolled*, so that one body serves all its turns, or has a copy for each.

Afterwards every `Recall` has one step and every `History` gives all its frames. Neither has a cue,
as the engine knows by itself which frame is the first of a stream.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from hwgen.graph import NameManager, Shape
from hwgen.graph.loops import loop_through, step_shape
from hwgen.integer.primitives import (
    Concat,
    Cue,
    History,
    Primitive,
    Rearrange,
    Recall,
    Reshape,
    Walk,
)
from hwgen.integer.program import Program, Value
from hwgen.integer.range import Range
from hwgen.mapping.engine.turns import Body, Overwrite, PutTurn, TakeTurn
from hwgen.support.errors import InputError

_MOST_STEPS = 40_000


def in_single_steps(program: Program, *, rolled: bool) -> tuple[Program, list[Body]]:
    """The steps of each body follow each other."""
    if not program.has_state:
        return program, []
    rewriting = _Rewriting(program, rolled)
    return rewriting.result(), rewriting.bodies


def has_sequences(program: Program) -> bool:
    return any(isinstance(step, Recall) and step.steps > 1 for step in program.steps)


class _Rewriting:
    def __init__(self, program: Program, rolled: bool) -> None:
        self.bodies: list[Body] = []
        self._program, self._values = program, dict(program.values)
        self._names = NameManager(program.values)
        self._steps: dict[str, Primitive] = {}
        for step in program.steps:
            if isinstance(step, History):
                self._delay(step)
            elif isinstance(step, Recall):
                self._add(replace(step, inputs=()))
            elif not isinstance(step, Cue):
                self._add(step)
        while loop := next(self._loops(), None):
            (self._roll if rolled else self._unroll)(loop)

    def result(self) -> Program:
        """What the outputs need, each step after its inputs."""
        wanted = [port.value for port in reversed(self._program.outputs)]
        ordered: dict[str, Primitive] = {}
        bodies = {step.output: body.steps for body in self.bodies for step in body.steps}
        while wanted:
            step = self._steps.get(wanted[-1])
            if not step or step.output in ordered:
                wanted.pop()
                continue
            together = {each.output: each for each in bodies.get(step.output, (step,))}
            needs = (name for each in together.values() for name in each.inputs)
            outside = (name for name in needs if name in self._steps and name not in together)
            if missing := [name for name in outside if name not in ordered]:
                wanted += reversed(missing)
            else:
                ordered |= together
                if isinstance(step, Recall) and step.carries:
                    wanted.insert(0, step.feedback)
        return replace(self._program, values=self._values, steps=tuple(ordered.values()))

    def _add(self, step: Primitive) -> None:
        self._steps[step.output] = step

    def _define(self, like: str, suffix: str, shape: Shape) -> str:
        name = self._names.claim(f"{like}.{suffix}")
        self._values[name] = Value(name, shape, self._values[like].range)
        return name

    def _delay(self, step: History) -> None:
        line = replace(step, inputs=step.inputs[:1], spacing=1)
        if step.spacing > 1:
            new = self._values[step.inputs[0]].size
            view = step.kept // new + 1, new
            line = replace(line, output=self._define(step.output, "line", (1, *view)))
            walks = Walk(self._values[step.output].size // new, 0, step.spacing), Walk(new, 1)
            wired = {"name": step.name, "inputs": (line.output,), "output": step.output}
            self._add(Rearrange(view=view, start=(0, 0), walks=walks, **wired))  # type: ignore[arg-type]
        self._add(line)

    def _loops(self) -> Iterator[list[Primitive]]:
        recalls = [s for s in self._steps.values() if isinstance(s, Recall) and s.steps > 1]
        edges = {name: step.inputs for name, step in self._steps.items()}
        edges |= {step.output: (step.feedback,) for step in recalls}
        for recall in recalls:
            inside = loop_through(recall.output, edges)
            yield [step for name, step in self._steps.items() if name in inside]

    def _roll(self, loop: list[Primitive]) -> None:
        recalls = [step for step in loop if isinstance(step, Recall)]
        count, layer, body = recalls[0].steps, recalls[0].name, list[Primitive]()
        inside = {step.output: self._steps.pop(step.output) for step in loop}
        read_later = {port.value for port in self._program.outputs}
        for step in self._steps.values():
            read_later.update(step.inputs, [step.feedback] if isinstance(step, Recall) else [])
        turn = self._names.claim(f"{recalls[0].output}.turn")
        self._values[turn] = Value(turn, (1, 1, 1), Range(0, count - 1))
        first = {"feedback": turn, "start": np.zeros(1, np.int64), "steps": 1, "carries": False}
        self._add(replace(recalls[0], output=turn, **first))  # type: ignore[arg-type]

        @cache
        def part(name: str) -> str:
            return self._define(name, "step", step_shape(self._values[name].shape, count))

        def operand(name: str, reader: str) -> str:
            own = part(name)
            if name not in inside and all(step.output != own for step in body):
                body.append(TakeTurn(name=reader, inputs=(name, turn), output=own))
            return own

        def overwrite(owner: str, *inputs: str) -> None:
            unread = self._define(inputs[0], "next", self._values[inputs[0]].shape)
            body.append(Overwrite(name=owner, inputs=inputs, output=unread))

        for step in loop:
            own = part(step.output)
            if isinstance(step, Recall):
                self._add(replace(step, output=own, feedback=part(step.feedback), steps=1))
            else:
                inputs = tuple(operand(name, step.name) for name in step.inputs)
                body.append(replace(step, inputs=inputs, output=own))
        for name in filter(read_later.__contains__, inside):
            body.append(PutTurn(name=inside[name].name, inputs=(part(name), turn), output=name))
        for step in recalls:
            overwrite(step.name, part(step.output), operand(step.feedback, step.name))
        overwrite(layer, turn)
        for step in body:
            self._add(step)
        self.bodies.append(Body(tuple(body), count))

    def _unroll(self, loop: list[Primitive]) -> None:
        recalls = [step for step in loop if isinstance(step, Recall)]
        count, parts = recalls[0].steps, dict[tuple[str, int], str]()
        if (total := len(self._steps) + count * len(loop)) > _MOST_STEPS:
            raise InputError(
                f"With the {count:,} steps of layer {recalls[0].name!r}, an engine's image would "
                f"hold {total:,} operations, and it takes up to {_MOST_STEPS:,}. Give shorter "
                "sequences with --state carry, or use --architecture stream."
            )
        inside = {step.output for step in loop}

        def part(name: str, turn: int, layer: str) -> str:
            """One step's share of a value. That of one from outside the loop is a slice."""
            if (name, turn) not in parts:
                whole = self._values[name]
                own = self._define(name, f"step{turn}", step_shape(whole.shape, count))
                parts[name, turn], size = own, whole.size // count
                if name not in inside:
                    walk = {"view": (count, size), "start": (turn, 0), "walks": (Walk(size, 1),)}
                    self._add(Rearrange(name=layer, inputs=(name,), output=own, **walk))  # type: ignore[arg-type]
            return parts[name, turn]

        for turn in range(count):
            for step in loop:
                own, layer = part(step.output, turn, step.name), step.name
                if not isinstance(step, Recall):
                    inputs = tuple(part(name, turn, layer) for name in step.inputs)
                    self._add(replace(step, inputs=inputs, output=own))
                elif turn:
                    before = part(step.feedback, turn - 1, layer)
                    self._add(Reshape(name=layer, inputs=(before,), output=own))
                else:
                    last = part(step.feedback, count - 1, layer)
                    self._add(replace(step, output=own, feedback=last, steps=1))
        for step in loop:
            inputs = tuple(parts[step.output, turn] for turn in range(count))
            self._add(Concat(name=step.name, inputs=inputs, output=step.output, axis=0))
