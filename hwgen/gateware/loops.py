"""Counters for nested loops."""

from collections.abc import Sequence

from amaranth import Cat, Const, Module, Mux, Signal, Value


def nested_loops(m: Module, counts: Sequence[int], step: Value, name: str = "loop") -> list[Value]:
    """Count `step` pulses through loops of `counts`, outermost first, for ever.

    Returns a flag per loop that is high during its last iteration. The flags are registers.
    """
    flags: list[Value] = []
    for level, count in reversed(list(enumerate(counts))):
        if count == 1:
            flags.insert(0, Const(1))
            continue
        last = Signal(name=f"{name}{level}_last")
        with m.If(step & Cat(flags).all()):
            if count == 2:
                m.d.sync += last.eq(~last)
            else:
                index = Signal(range(count), name=f"{name}{level}_index")
                m.d.sync += [index.eq(index + 1), last.eq(index == count - 2)]
                with m.If(last):
                    m.d.sync += index.eq(0)
        flags.insert(0, last)
    return flags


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


def repeating_counter(m: Module, counts: Sequence[int], step: Value, name: str) -> Value:
    """The place in a list of equal parts, where `counts` are (parts, repeats of each, length)."""
    parts, _, length = counts
    last_part, last_repeat, last = nested_loops(m, counts, step, f"{name}_loop")
    index = Signal(range(parts * length), name=name)
    with m.If(step):
        m.d.sync += index.eq(index + Mux(last & ~last_repeat, 1 - length, 1))
        with m.If(last & last_repeat & last_part):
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
