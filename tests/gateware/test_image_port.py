import numpy as np
from amaranth import ResetInserter, Signal
from amaranth.sim import Simulator

from hwgen.gateware.image_port import ImagePort
from hwgen.mapping.engine.image import checked_words

IDENTITY = 0xF123456789ABCDEF
PAYLOAD = [2**64 - 1, 2**63, 0x0123456789ABCDEF]


def image(identity=IDENTITY):
    return np.array(checked_words(PAYLOAD, identity), "<u8").tobytes()


def test_only_a_right_image_makes_it_ready_and_a_reset_keeps_that():
    port, reset = ImagePort(words=5, identity=IDENTITY), Signal()

    async def after(ctx, data, *, resets=False):
        if resets:
            ctx.set(reset, 1)
            await ctx.tick()
            ctx.set(reset, 0)
        for byte in data:
            ctx.set(port.image.valid, 1)
            ctx.set(port.image.payload, byte)
            await ctx.tick().until(port.image.ready)
        ctx.set(port.image.valid, 0)
        await ctx.tick().repeat(4)
        return "failed" if ctx.get(port.failed) else "ready" if ctx.get(port.ready) else "waits"

    async def bench(ctx):
        assert await after(ctx, image()) == "waits"
        ctx.set(port.full, 1)
        assert await after(ctx, b"") == "ready"
        assert await after(ctx, b"", resets=True) == "ready"
        assert await after(ctx, image()[:1]) == "waits"
        assert await after(ctx, b"", resets=True) == "waits"
        assert await after(ctx, image() * 2) == "ready"
        assert await after(ctx, image(IDENTITY ^ 2)) == "failed"
        assert await after(ctx, image()) == "failed" and not ctx.get(port.ready)
        for place in range(len(image())):
            damaged = bytearray(image())
            damaged[place] ^= 1 << place % 8
            assert await after(ctx, damaged, resets=True) == "failed" and not ctx.get(port.ready)
        assert await after(ctx, image(), resets=True) == "ready"

    simulator = Simulator(ResetInserter(reset)(port))
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
