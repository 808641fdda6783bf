"""The stream components that are proved, each with what it promises."""

from typing import NamedTuple

from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.fifo import FIFO_LATENCY, Fifo, fifo_words
from hwgen.gateware.fork import Fork
from hwgen.gateware.join import JoinSpec
from hwgen.gateware.layer import Layer, Yield, layer_latency
from hwgen.gateware.unrolled import CircuitSpec, Pipeline
from hwgen.gateware.width_converter import WidthConverter
from tests.gateware.formal.prover import INDUCTION, PDR, Proof


class Path(NamedTuple):
    """The parameters of `in_order`. `capacity` counts values, with those of a beat on offer."""

    bits: int
    row: int
    source: int
    result: int
    repeats: int
    capacity: int


def _streams(name, blueprint, paths, latency, branches=1, invariant=None, **more):
    """Each input has a path to every output, where the inputs lie side by side.

    `latency` is the most cycles that a beat may wait for nothing but the component itself.
    `invariant` has the values of fifo_invariant.sv.j2, which allows a proof by induction.
    """
    inputs = [path.bits * path.source for path in paths]
    outputs = [sum(path.bits * path.result for path in paths)] * branches
    values = {"paths": paths, "latency": latency, "inputs": inputs, "outputs": outputs}
    engine = INDUCTION if invariant else PDR
    values["invariant"] = invariant
    return Proof(name, blueprint, "streams.sv.j2", values, engine=engine, **more)


def _beats(width, capacity, repeats=1):
    return Path(width, 1, 1, 1, repeats, capacity)


def fifo(width, depth):
    """PDR needs no knowledge of the inside, but takes long beyond a few beats."""
    blueprint = Blueprint(Fifo, width=width, depth=depth)
    paths, invariant = (_beats(width, depth + 1),), (depth, fifo_words(depth)) * (depth > 3)
    return _streams(f"fifo_{width}x{depth}", blueprint, paths, FIFO_LATENCY, invariant=invariant)


def fork(width, branches):
    blueprint = Blueprint(Fork, width=width, branches=branches)
    return _streams(f"fork_{width}x{branches}", blueprint, (_beats(width, 1),), 0, branches)


def join(widths, repeats, depth):
    """A join has no `ready` at its output, so it is proved as it is used: with a layer's queue."""
    head = JoinSpec(widths=widths, repeats=repeats)
    blueprint = Blueprint(Layer, head=head, cores=(), yields=Yield(), depth=depth)
    paths = tuple(_beats(w, depth + r, r) for w, r in zip(widths, repeats, strict=True))
    name = f"join_{'_'.join(map(str, repeats))}_into_{depth}"
    return _streams(
        name, blueprint, paths, layer_latency(head, ()) + 1
    )  # freed room lags by a cycle


def converter(bits, row, source, result, capacity):
    blueprint = Blueprint(WidthConverter, bits=bits, row=row, source=source, result=result)
    path = Path(bits, row, source, result, 1, capacity)
    return _streams(f"converter_{row}_from_{source}_to_{result}", blueprint, (path,), 1)


def pipeline(widths, latency):
    """Around a circuit that only delays its inputs."""
    bits = sum(widths)
    ports = "".join(f"input [{width - 1}:0] in_{index}, " for index, width in enumerate(widths))
    joined = ", ".join(f"in_{index}" for index in reversed(range(len(widths))))
    circuit = f"""
        module delay (input clk, enable, {ports}output [{bits - 1}:0] out_0);
          reg [{bits * latency - 1}:0] stages;
          always @(posedge clk) if (enable) stages <= {{stages, {joined}}};
          assign out_0 = stages >> {bits * (latency - 1)};
        endmodule
    """
    spec = CircuitSpec(module="delay", widths=widths, result_bits=bits, latency=latency)
    paths = tuple(_beats(width, latency + 1) for width in widths)
    name = f"pipeline_{len(widths)}x{latency}"
    return _streams(name, Blueprint(Pipeline, circuit=spec), paths, latency, circuit=circuit)
