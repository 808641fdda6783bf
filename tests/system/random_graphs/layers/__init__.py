"""What a random graph is made of. Each layer takes a `Draft` and returns its result or results."""

from tests.system.random_graphs.layers import elementwise, moves, rows, state, weighted

LAYERS = [*weighted.LAYERS, *elementwise.LAYERS, *moves.LAYERS, *rows.LAYERS, *state.LAYERS]
