"""`Separable` and its workers, with the lists of jobs that the mapper makes for a small chain."""

from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.layer import Layer, layer_latency
from hwgen.gateware.window import ARRIVAL_TO_READ
from hwgen.integer.golden import execute
from hwgen.mapping.devices.technology import ECP5
from hwgen.mapping.plan import Choice
from hwgen.mapping.units import form_units
from hwgen.mapping.units.separable import SeparableUnit
from tests.gateware.case import Case, beats
from tests.mapping.separable_chains import SAME, mobile


def chain():
    program = mobile((3, 2, 2), [3, 2, 4], [SAME, {"stride": (2, 1), **SAME}], kernel=(2, 2))
    unit = SeparableUnit(program, form_units(program)[0])
    plan = unit.plan(Choice(0, 0, 0, (2, 2, 1)), ECP5).with_rings([8])

    def frame(rng):
        values = rng.integers(-128, 128, (1, 3, 2, 2))
        (results,) = execute(program, {"x": values}).values()
        return {"i0": beats(values.reshape(-1, 2), 8)}, {"o0": beats(results.reshape(-1, 1), 8)}

    return Case(
        blueprint=Blueprint(Layer, head=plan.head, cores=(), yields=plan.yields, depth=32),
        frame=frame,
        latency=ARRIVAL_TO_READ + int(plan.timetable.yields[0]) + layer_latency(plan.head, ()),
        interval=plan.firings,
        roms={rom.port: rom.fill() for rom in plan.roms},
    )


CASES = {"separable_chain": chain()}
