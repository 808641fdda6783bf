"""Recurrent layers."""

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(d):
    kind, units = d.choice(*_GATES), d.size(4)
    x = d.op("Transpose", d.within(d.take(3, most=24), 4), perm=[1, 0, 2])
    direction = d.choice("forward", "forward", "reverse", "bidirectional")
    ways, rows = 1 + (direction == "bidirectional"), _GATES[kind] * units
    sizes = (d.shape(x)[2], units)
    arrays = [
        d.weights(ways * rows, n, scale=0.4).reshape(ways, rows, n).clip(-1, 1) for n in sizes
    ]
    if d.one_in(2):
        arrays.append(d.weights(ways, 2 * rows, scale=0.3))
    options = {"hidden_size": units, "direction": direction}
    if kind == "GRU":
        options["linear_before_reset"] = d.number(0, 1)
    result = d.choice(*d.op(kind, x, *arrays, outputs=2, **options))
    return d.op("Reshape", result, [1, -1, units])


LAYERS = [recurrent]
