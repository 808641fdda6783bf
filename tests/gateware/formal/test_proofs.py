"""Unbounded proofs of the stream components. `--matrix` adds larger ones."""

import re

import pytest

from hwgen.backend.emit.internal_rtl import component_files
from hwgen.backend.emit.names import ModuleNames
from hwgen.support.progress import no_progress
from tests.gateware.formal.parts import broken, converter, fifo, fork, join, pipeline
from tests.gateware.formal.prover import check

SLICE, DEEP = fifo(1, 3), fifo(3, 6)
FORK, JOIN = fork(2, 3), join((1, 1), (1, 2), 2)
CONVERTER, PIPELINE = converter(1, 7, 3, 2, 6), pipeline((1, 1), 2)
SMALL = [
    fifo(1, 1),
    SLICE,
    DEEP,
    fork(1, 2),
    FORK,
    JOIN,
    CONVERTER,
    converter(2, 7, 1, 3, 4),
    pipeline((2,), 1),
    PIPELINE,
]
LARGE = [
    fifo(8, 2),
    fifo(13, 5),
    fifo(8, 9),
    fifo(8, 17),
    fork(8, 7),
    join((1, 1, 1), (2, 1, 1), 1),
    join((1, 1), (1, 3), 3),
    converter(2, 11, 1, 4, 5),
    converter(2, 11, 4, 1, 8),
    converter(1, 37, 5, 3, 12),
    converter(2, 3, 4, 5, 6),
    pipeline((2, 1, 1), 4),
]
# Each with a part of the name of the assertion that it breaks first.
BROKEN = {
    broken(SLICE, "overfills", "self._depth - self._burst", "self._depth"): "holds_no_more",
    broken(SLICE, "reorders", "read.addr.eq(fetched)", "read.addr.eq(~fetched)"): "right_value",
    broken(DEEP, "reorders", "read.addr.eq(fetched)", "read.addr.eq(~fetched)"): "right_value",
    broken(FORK, "repeats", "self.i0.valid & ~served[index]", "self.i0.valid"): "nothing_extra",
    broken(FORK, "drops", "done.all()", "done.any()"): "holds_no_more",
    broken(JOIN, "hurries", "in inputs).all()", "in inputs).any()"): "nothing_extra",
    broken(JOIN, "keeps", "self.fire & last_use", "self.fire & last_use & 0"): "nothing_extra",
    broken(CONVERTER, "overwrites", "If(self.i0.ready)", "If(self.i0.valid)"): "stable",
    broken(CONVERTER, "ignores_reset", "len(plan))))", "len(plan))), reset_less=True)"): "extra",
    broken(PIPELINE, "waits", "~self.o0.valid | self.o0.ready", "self.o0.ready"): "makes_progress",
}


def chosen(config):
    return SMALL + LARGE * config.getoption("matrix")


def pytest_generate_tests(metafunc):
    if "part" in metafunc.fixturenames:
        metafunc.parametrize("part", chosen(metafunc.config), ids=lambda part: part.name)


@pytest.fixture(scope="module")
def verilog(pytestconfig):
    """`verilog(part)` is its modules as `emit` writes them. One conversion makes them all."""
    blueprints = {
        part.name: (part.name, part.blueprint) for part in [*chosen(pytestconfig), *BROKEN]
    }
    files = component_files(blueprints, ModuleNames("part"), "rtl", no_progress)
    modules = {path[len("rtl/") : -len(".v")]: text.decode() for path, text in files.items()}

    def used_by(name):
        children = re.findall(r"^ +(part_\w+) ", modules[name], re.M)
        return {name}.union(*map(used_by, children))

    return lambda part: "".join(modules[name] for name in sorted(used_by(part.name)))


def test_the_properties_hold_for_ever(part, verilog, tmp_path):
    verdict, log = check(part, verilog(part), "prove", tmp_path)
    assert verdict == "PASS", log
    verdict, log = check(part, verilog(part), "cover", tmp_path)
    assert verdict == "PASS", log
    reached = re.findall(r"Reached cover statement", log)
    assert len(reached) == part.branches * (1 + 2 * len(part.paths))


@pytest.mark.parametrize("faulty", BROKEN, ids=lambda part: part.name)
def test_a_broken_component_fails_its_proof(faulty, verilog, tmp_path):
    verdict, log = check(faulty, verilog(faulty), "prove", tmp_path)
    assert verdict == "FAIL", log
    assert re.search(f"Assert failed in .*{BROKEN[faulty]}", log), log
