"""A program with state in the form that an engine runs: a loop's steps follow each other.

Afterwards every `Recall` has one step and every `History` gives all its frames. Neither has a cue,
as the engine knows by itself which frame is the first of a stream.
"""

from collections.abc import Iterator
from dataclasses import replace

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
from hwgen.support.errors import InputError

_MOST_STEPS = 40_000


def in_single_steps(program: Program) -> Program:
    return _Rewriting(program).result() if program.has_state else program


class _Rewriting:
    def __init__(self, program: Program) -> None:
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
            self._unroll(loop)

    def result(self) -> Program:
        """What the outputs need, each step after its inputs."""
        wanted = [port.value for port in reversed(self._program.outputs)]
        ordered: dict[str, Primitive] = {}
        while wanted:
            step = self._steps.get(wanted[-1])
            if not step or step.output in ordered:
                wanted.pop()
            elif missing := [n for n in step.inputs if n in self._steps and n not in ordered]:
                wanted += reversed(missing)
            else:
                ordered[step.output] = step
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
