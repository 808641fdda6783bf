"""The one kind of broadcast that an `Elementwise` step does itself: over trailing axes."""

from hwgen.graph import Shape
from hwgen.integer.primitives import Walk


def aligned(source: Shape, shape: Shape) -> Shape:
    """`source` with leading ones, so that it has the rank of `shape`."""
    return (1,) * (len(shape) - len(source)) + source


def held_shape(source: Shape, shape: Shape) -> Shape:
    """The least broadcast of `source` whose values each serve one unbroken run of `shape`."""
    sizes = aligned(source, shape)
    varying = max((axis + 1 for axis, size in enumerate(sizes) if size > 1), default=0)
    return shape[:varying] + sizes[varying:]


def repeating_walks(view: Shape, shape: Shape) -> list[Walk]:
    """The walks that broadcast `view` to `shape`, which has the same rank."""
    return [Walk(count, axis, int(view[axis] > 1)) for axis, count in enumerate(shape)]
