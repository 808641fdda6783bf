"""The scaler against the golden model's rounding, at every shift."""

from dataclasses import replace

import numpy as np
import pytest
from amaranth.sim import Simulator

from hwgen.gateware.engine.scaler import Scaler
from hwgen.gateware.engine.spec import POINT, EngineSpec, Rule
from hwgen.gateware.products import ExactDigits
from hwgen.graph.rounding import Rounding
from hwgen.integer.rounding import shift_right

SPEC = EngineSpec(
    **dict.fromkeys(("lanes", "fan_in", "scalers", "weight_rows"), 1),
    **dict.fromkeys(("value_bits", "weight_bits", "count_bits", "position_bits"), 8),
    **dict.fromkeys(("sum_bits", "multiplier_bits", "activation_words"), 32),
    **dict.fromkeys(("depthwise", "maximum", "lookup", "ties"), True),
    dsp_bits=(18, 18),
)
ZERO_POINT, LOW, HIGH = 3, -120, 126


def cases(random, bits):
    """Products at a tie, next to one, and far outside the clamp."""
    for rule in Rule:
        for shift in range(POINT + (rule is Rule.TWICE), 64):
            multiplier = int(random.choice([-1 << 30, 1 << 31, 1 << 29]))
            half = (1 << shift) // 2 // abs(multiplier) or 1
            tie = half * int(2 * random.integers(-3, 3) + 1)
            for total in tie - 1, tie, tie + 1:
                if abs(total) < 1 << bits - 1:
                    yield total, multiplier, shift, rule
            for size in bits - 1, min(shift - 24, bits - 1):
                total = int(random.integers(-1 << size, 1 << size))
                yield total, int(random.integers(-1 << 30, 1 << 31)), shift, rule


@pytest.mark.parametrize(
    ("passes", "blocks", "bits"), [(1, True, 32), (1, False, 24), (2, False, 28), (8, False, 24)]
)
def test_every_rule_and_shift_is_exact(passes, blocks, bits):
    spec = replace(SPEC, passes=passes, scaler_blocks=blocks, sum_bits=bits)
    scaler, share = Scaler(spec), spec.part["share"].width
    given, results = list(cases(np.random.default_rng(0), bits)), []

    async def bench(context):
        context.set(scaler.clamp, {"zero_point": ZERO_POINT, "low": LOW, "high": HIGH})
        for total, multiplier, shift, rule in given + given[: scaler.latency]:
            shift = min(shift - POINT, spec.scaled_bits)
            channel = spec.channel.const({"bias": total - total // 2, "shift": shift, "rule": rule})
            if not blocks:
                multiplier = int(ExactDigits(spec.value, 16).stored(np.array(multiplier)))
            for turn in range(passes):
                if context.get(scaler.done):
                    results.append(context.get(scaler.result))
                context.set(scaler.start, turn == 0)
                context.set(scaler.total, total // 2)
                context.set(scaler.constants.piece, multiplier >> turn * spec.piece_bits)
                context.set(scaler.constants.share, channel.as_bits() >> turn * share)
                await context.tick()

    simulator = Simulator(scaler)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
    for (total, multiplier, shift, rule), result in zip(given, results[: len(given)], strict=True):
        exact = (np.array([number], object) for number in (total * multiplier, shift))
        (rounded,) = shift_right(*exact, Rounding[rule.name])
        assert result == min(max(rounded + ZERO_POINT, LOW), HIGH), (total, multiplier, shift, rule)
