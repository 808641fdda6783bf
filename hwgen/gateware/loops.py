"""Counters for nested loops."""

from collections.abc import Sequence
from dataclasses import dataclass

from amaranth import Cat, Const, Module, Mux, Signal, Value


def nested_loops(
    m: Module, counts: Sequence[int], step: Value, name: str = "loop", skipped: int = 0
) -> list[Value]:
    """Count `step` pulses through loops of `counts`, outermost first, for ever.

    Returns a flag per loop that is high during its last iteration. The flags are registers.
    In the first loop's last iteration, the second has `skipped` fewer, but at least two.
    """
    flags: list[Value] = [
        Signal(name=f"{name}{level}_last") if count > 1 else Const(1)
        for level, count in enumerate(counts)
    ]
    for level, count in reversed(list(enumerate(counts))):
        if count == 1:
            continue
        last = flags[level]
        with m.If(step & Cat(flags[level + 1 :]).all()):
            if count == 2:
                m.d.sync += last.eq(~last)
            else:
                index = Signal(range(count), name=f"{name}{level}_index")
                end = (
                    Mux(flags[0], count - 2 - skipped, count - 2)
                    if skipped and level == 1
                    else count - 2
                )
                m.d.sync += [index.eq(index + 1), last.eq(index == end)]
                with m.If(last):
                    m.d.sync += index.eq(0)
    return flags


@dataclass(frozen=True)
class Passes:
    """Each of `rows` has `count` passes, except that the last one has `skipped` fewer."""

    count: int = 1
    rows: int = 1
    skipped: int = 0

    def loops(
        self, m: Module, inner: Sequence[int], step: Value, name: str = "loop"
    ) -> list[Value]:
        """The flags of the rows, the passes and the `inner` loops. Equal rows count as one."""
        rows = self.rows if self.skipped else 1
        return nested_loops(m, [rows, self.count, *inner], step, name, self.skipped)


ONE_PASS = Passes()


def varying_loops(
    m: Module, rounds: Sequence[tuple[int, int]], step: Value, name: str
) -> tuple[Signal, Signal, Signal]:
    """As `nested_loops`, for two loops whose counts are those of each of `rounds` in turn.

    Returns a bit for each round, of which the present one's is high, and the two flags.
    """
    now = Signal(len(rounds), init=1, name=name)
    following = now.rotate_left(1)

    def of_round(which: Value, numbers: Sequence[int]) -> Value:
        return Cat(
            Cat(which[n] for n, number in enumerate(numbers) if number >> bit & 1).any()
            for bit in range(max(numbers).bit_length() or 1)
        )

    flags = [Signal(init=n == 1, name=f"{name}{level}_last") for level, n in enumerate(rounds[0])]
    ending = step & flags[0] & flags[1]
    with m.If(ending):
        m.d.sync += now.eq(following)
    for level, last in enumerate(flags):
        counts = [loops[level] for loops in rounds]
        single = [int(count == 1) for count in counts]
        index = Signal(range(max(2, *counts)), name=f"{name}{level}_index")
        with m.If(step & Cat(flags[level + 1 :]).all()):
            before_last = of_round(now, [max(count - 2, 0) for count in counts])
            m.d.sync += [index.eq(index + 1), last.eq(index == before_last)]
            with m.If(last):
                again = Mux(ending, of_round(following, single), of_round(now, single))
                m.d.sync += [index.eq(0), last.eq(again)]
    return now, flags[0], flags[1]


def repeating_counter(m: Module, passes: Passes, repeats: int, length: int, step: Value) -> Value:
    """The place in a list of which each pass goes through its own `length`, `repeats` times."""
    _, last_pass, last_repeat, last = passes.loops(m, [repeats, length], step, "word_loop")
    index = Signal(range(passes.count * length), name="word")
    with m.If(step):
        m.d.sync += index.eq(index + Mux(last & ~last_repeat, 1 - length, 1))
        with m.If(last & last_repeat & last_pass):
            m.d.sync += index.eq(0)
    return index


def wrapping_counter(m: Module, count: int, step: Value, name: str) -> Value:
    """The number of `step` pulses so far, modulo `count`."""
    if count == 1:
        return Const(0, 1)
    index = Signal(range(count), name=name)
    with m.If(step):
        m.d.sync += index.eq(index + 1)
        if count & (count - 1):
            with m.If(index == count - 1):
                m.d.sync += index.eq(0)
    return index
