"""The cocotb test: every case of a build goes through the same trials, on a shared clock.

Trials are generators that yield after driving a cycle's inputs and after sampling its outputs.
"""

import itertools
import zlib
from random import Random

import cocotb
import numpy as np
from cocotb.triggers import Timer

from tests.gateware.cases import BUILDS
from tests.gateware.ports import Rom, Sink, Source

GAPS_AND_STALLS = [(0, 0.7), (0.7, 0), (0.3, 0.3), (0.6, 0.9)]
QUIET_CYCLES = 40  # longer than any pipeline here
PATIENCE = 500  # cycles without a beat that count as a hang


class Trials:
    def __init__(self, dut, name, case):
        seed = zlib.crc32(name.encode())
        self.case, self.reset_wire = case, dut[f"{name}_reset"]
        self.rng, self.random = np.random.default_rng(seed), Random(seed)
        inputs, outputs = case.frame(self.rng)
        self.sources = {port: Source(dut, f"{name}_{port}", self.random) for port in inputs}
        self.sinks = {port: Sink(dut, f"{name}_{port}", self.random) for port in outputs}
        self.roms = [Rom(dut, f"{name}_{port}", words) for port, words in case.roms.items()]
        self.streams = [*self.sources.values(), *self.sinks.values()]
        self.cycle, self.doing = 0, "starting"
        self.steps = self.all()

    def all(self):
        yield from self.reset()
        yield from self.idle()
        yield from self.full_rate()
        for gaps, stalls in GAPS_AND_STALLS:
            self.doing = f"with gaps {gaps} and stalls {stalls}"
            yield from self.transfer(2, gaps, stalls)
        yield from self.ready_after_valid()
        yield from self.blocked()
        for stalls in 0, 0.3, 0.8:
            yield from self.reset_in_mid_frame(stalls)

    def full_rate(self):
        self.doing, frames, case = "at full rate", 6, self.case
        yield from self.transfer(frames, 0, 0)
        first_input = min(source.moved_at[0] for source in self.sources.values())
        for sink in self.sinks.values():
            latency = sink.moved_at[0] - first_input
            assert latency == case.latency, f"the latency is {latency}, not {case.latency}"
            assert case.stated_latency in (None, latency), "the stated latency is wrong"
        if case.interval is not None:
            for stream in self.sinks.values() or self.sources.values():
                ends = stream.moved_at[:: -len(stream.moved_at) // frames]
                intervals = [ends[0] - ends[1], ends[1] - ends[2]]
                assert intervals == [case.interval] * 2, f"{intervals=}, not {case.interval}"

    def ready_after_valid(self):
        self.doing = "with readers that wait for valid"
        for sink in self.sinks.values():
            sink.waits_for_valid = True
        yield from self.transfer(1, 0.2, 0)
        for sink in self.sinks.values():
            sink.waits_for_valid = False

    def blocked(self):
        self.doing = "with the outputs blocked until everything is full"
        self.begin(3, 0, 1)
        yield from self.run(3 * QUIET_CYCLES)
        for source in self.sources.values():
            taken = len(source.moved_at)
            assert self.case.capacity in (None, taken), f"it holds {taken} beats"
        for sink in self.sinks.values():
            sink.pauses = 0
        yield from self.finish()

    def reset_in_mid_frame(self, stalls):
        self.doing = f"around a reset with stalls {stalls}"
        self.begin(2, 0.1, stalls)
        source = next(iter(self.sources.values()))
        frame = len(source.pending) // 2
        left = self.random.randrange(1, max(2, frame))
        yield from self.until(lambda: len(source.pending) <= left)
        yield from self.reset()
        yield from self.transfer(1, 0.1, 0.1)

    def transfer(self, frames, gaps, stalls):
        self.begin(frames, gaps, stalls)
        yield from self.finish()

    def begin(self, count, gaps, stalls):
        inputs, outputs = zip(*(self.case.frame(self.rng) for _ in range(count)), strict=True)
        for streams, frames, pauses in (self.sources, inputs, gaps), (self.sinks, outputs, stalls):
            for port, stream in streams.items():
                stream.begin(itertools.chain(*(frame[port] for frame in frames)), pauses)

    def finish(self):
        yield from self.until(lambda: not any(stream.pending for stream in self.streams))
        yield from self.idle()

    def idle(self):
        """The sinks expect nothing more, so any beat fails."""
        yield from self.run(QUIET_CYCLES)

    def until(self, done):
        start = self.cycle
        while not done():
            yield from self.run(1)
            latest = max([start] + [s.moved_at[-1] for s in self.streams if s.moved_at])
            assert self.cycle - latest < PATIENCE, "it hangs"

    def reset(self):
        """One cycle long, and with the streams still active."""
        self.reset_wire.value = 1
        yield from self.run(1)
        self.reset_wire.value = 0
        for stream in self.streams:
            stream.begin([], 0)

    def run(self, cycles):
        models = self.streams + self.roms
        for _ in range(cycles):
            for model in models:
                model.drive()
            yield
            for model in models:
                model.sample(self.cycle)
            yield
            self.cycle += 1


@cocotb.test()
async def every_case(dut):
    cases = BUILDS[cocotb.plusargs["build"]]
    running = {name: Trials(dut, name, case) for name, case in cases.items()}
    failures, half_cycle = [], Timer(1, "ns")
    for level in itertools.cycle([0, 1]):
        if not running:
            break
        dut.clk.value = level
        for name, trials in list(running.items()):
            try:
                next(trials.steps)
            except StopIteration:
                del running[name]
            except AssertionError as error:
                failures.append(f"{name}, {trials.doing}, cycle {trials.cycle}: {error}")
                del running[name]
        await half_cycle
    if failures:
        raise AssertionError("\n".join([f"{len(failures)} of {len(cases)} cases fail:", *failures]))
