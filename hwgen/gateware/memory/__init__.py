"""Memories: those on the chip here, and in the modules below a board's SDRAM and flash."""

from amaranth.lib.memory import Memory


def buffer_memory(*, width: int, words: int, style: str) -> Memory:
    """A memory of which no word is read in the cycle in which it is written.

    `style` is the `ram_style` attribute: "block", "distributed", "logic" or "auto", or "huge"
    for the single-port RAM of an iCE40.
    """
    return Memory(shape=width, depth=words, init=[], attrs={"no_rw_check": 1, "ram_style": style})
