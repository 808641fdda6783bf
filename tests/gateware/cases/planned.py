"""Components whose lists and constants only the mapper can make, each in a small layer."""

import numpy as np

from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.layer import Layer
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.golden import execute
from hwgen.mapping.devices.technology import ECP5
from hwgen.mapping.parts import layer_behaviour
from hwgen.mapping.plan import Choice
from hwgen.mapping.timing import Behaviour, Schedule
from hwgen.mapping.units import form_units
from hwgen.mapping.units.separable import SeparableUnit
from tests.gateware.case import Case, beats
from tests.mapping.separable_chains import INT8, SAME, add_layer, mobile


def planned(program, unit, choice):
    plan = unit.plan(choice, ECP5).with_rings([32])
    (layout,), shape = plan.inputs, program.values["x"].shape
    sender = Behaviour(firings=layout.beats, outputs=("x",), cause=np.arange(layout.beats))
    schedule = Schedule([sender, layer_behaviour(plan, ["x"], "y")])

    def frame(rng):
        values = rng.integers(-128, 128, (1, *shape))
        (results,) = execute(program, {"x": values}).values()
        given, wanted = values.reshape(-1, layout.lanes), results.reshape(-1, plan.output.lanes)
        return {"i0": beats(given, 8)}, {"o0": beats(wanted, 8)}

    return Case(
        blueprint=Blueprint(Layer, head=plan.head, cores=plan.cores, yields=plan.yields, depth=32),
        frame=frame,
        latency=int(schedule.offered("y")[0]),
        interval=plan.firings,
        roms={rom.port: rom.fill() for rom in plan.roms},
    )


def separable():
    program = mobile((3, 2, 2), [3, 2, 4], [SAME, {"stride": (2, 1), **SAME}], kernel=(2, 2))
    unit = SeparableUnit(program, form_units(program)[0])
    return planned(program, unit, Choice(0, 0, 0, (2, 2, 1)))


def row_passes():
    builder, random = ProgramBuilder(), np.random.default_rng(0)
    x, weights = builder.input("x", (3, 2, 2), INT8), random.integers(-127, 128, (3, 3, 1, 2))
    program = builder.finish(add_layer(builder, x, "conv", weights, -128, padding=(1, 0), fill=9))
    (unit,), _ = form_units(program)
    return planned(program, unit, next(c for c in unit.choices() if c.passes.skipped))


CASES = {"separable_chain": separable(), "row_passes": row_passes()}
