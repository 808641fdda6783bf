import pytest
from amaranth import Const, Module, signed, unsigned
from amaranth.sim import Simulator

from hwgen.gateware.comparisons import at_least
from hwgen.gateware.streams import limits


@pytest.mark.parametrize("shape", [signed(1), signed(5), unsigned(1), unsigned(4)])
def test_every_value_against_every_bound(shape):
    low, high = limits(shape)

    async def bench(ctx):
        for bound in range(low - 2, high + 3):
            for value in range(low, high + 1):
                assert ctx.get(at_least(Const(value, shape), bound)) == (value >= bound)

    simulator = Simulator(Module())
    simulator.add_testbench(bench)
    simulator.run()
