"""hwgen's Verilog against Yosys's own reading of the RTLIL that Amaranth gives for the whole."""

import operator
import random
import re
import subprocess

import numpy as np
import pytest
from amaranth import (
    Array,
    Cat,
    ClockDomain,
    Const,
    Module,
    Mux,
    ResetInserter,
    Shape,
    Signal,
    Value,
)
from amaranth.back import rtlil
from amaranth.hdl import DriverConflict
from amaranth.lib import data, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from hwgen.backend.emit.internal_rtl import component_files
from hwgen.backend.emit.names import ModuleNames
from hwgen.backend.toolchain import tool_environment
from hwgen.gateware.blueprint import Blueprint
from hwgen.gateware.component import Component
from hwgen.mapping.serial import SerialMatrix
from hwgen.support.progress import no_progress

BINARY = [
    getattr(operator, name)
    for name in ("add", "sub", "mul", "and_", "or_", "xor", "eq", "ne", "lt", "le", "gt", "ge")
]
UNARY = [operator.neg, operator.invert, abs, Value.any, Value.all, Value.xor, Value.bool]


class Scramble(Component):
    """Random expressions of every operator, width and sign, under random conditions."""

    def __init__(self, *, seed):
        self._chance = random.Random(seed)
        members = {f"x{n}": In(self._shape()) for n in range(4)}
        super().__init__(members | {f"y{n}": Out(self._shape()) for n in range(12)})

    def _shape(self):
        return Shape(self._chance.randint(1, 7), self._chance.random() < 0.5)

    def _value(self, depth):
        chance = self._chance
        if depth == 0:
            if chance.random() < 0.25:
                return Const(chance.choice([0, 1, -1, 4, chance.randrange(128)]), self._shape())
            return chance.choice(self._known)
        a, b, c = (self._value(chance.randrange(depth)) for _ in range(3))
        low = chance.randrange(len(a))
        value = chance.choice(
            [
                *[lambda: chance.choice(BINARY)(a, b)] * 6,
                lambda: chance.choice(UNARY)(a),
                lambda: Mux(c, a, b),
                lambda: Cat(a[low:], b),
                lambda: a << b[:2],
                lambda: a >> b[:3],
                lambda: a.as_unsigned().word_select(b[:2], chance.randint(1, 3)),
            ]
        )()
        value = value[:9].as_signed() if len(value) > 9 or chance.random() < 0.2 else value
        if chance.random() < 0.1:
            self._known.append(value)
        return value

    def _statements(self, m, domain, target, depth):
        chance = self._chance
        for _ in range(chance.randint(1, 2)):
            form = chance.randrange(4) if depth else 0
            if form < 2:
                part = target[chance.randrange(len(target)) :] if form else target
                m.d[domain] += part.eq(self._value(3))
            elif form == 2:
                for branch in (m.If, m.Elif):
                    with branch(self._value(1).as_unsigned()):
                        self._statements(m, domain, target, depth - 1)
            else:
                with m.Switch(Cat(self._value(1), self.x0, self.x1)[:3]):
                    for patterns in chance.sample([(0,), (1, 6), ("1-0",), (3,), (5,)], 2):
                        with m.Case(*patterns):
                            self._statements(m, domain, target, depth - 1)

    def elaborate(self, platform):
        m = Module()
        self._known = [getattr(self, f"x{n}") for n in range(4)]
        for n in range(12):
            name = self._chance.choice(["byte", "value", "x0", ""])
            signal = Signal(self._shape(), name=name, init=-(n % 2), reset_less=n % 3 == 0)
            if n < 4:
                self._known.append(signal)
            self._statements(m, "sync" if n < 4 else "comb", signal, n % 3)
            m.d.comb += getattr(self, f"y{n}").eq(signal)
        return m


class Store(Component):
    """Every kind of memory port."""

    def __init__(self):
        super().__init__({"at": In(2).array(2), "word": In(4), "mask": In(2), "read": Out(12)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.table = table = Memory(shape=4, depth=4, init=[3, 0, 9])
        write = table.write_port(granularity=2)
        m.d.comb += [write.addr.eq(self.at[0]), write.data.eq(self.word), write.en.eq(self.mask)]
        reads = [table.read_port(transparent_for=ports) for ports in ([], [write])]
        reads.append(table.read_port(domain="comb"))
        m.d.comb += [read.addr.eq(self.at[1]) for read in reads]
        m.d.comb += [reads[0].en.eq(self.word[0]), self.read.eq(Cat(read.data for read in reads))]
        return m


class Targets(Component):
    """Every kind of target of an assignment, and a signal that two domains share."""

    def __init__(self):
        outputs = {
            "lanes": Out(7),
            "pair": Out(Shape(3, True)).array(2),
            "mixed": Out(8, init=0xA5),
        }
        super().__init__({"at": In(2), "word": In(Shape(3, True)), "picked": Out(5), **outputs})

    def elaborate(self, platform):
        m = Module()
        m.d.sync += self.lanes.word_select(self.at, 3).eq(self.word)
        with m.Switch(self.at):
            with m.Case():
                m.d.sync += self.lanes.eq(1)
            with m.Case(2):
                m.d.sync += self.lanes[1:].bit_select(self.word[:2], 4)[1:].eq(-self.word)
            with m.Default():
                m.d.sync += Cat(self.mixed[1:3], self.mixed[6:]).as_signed().eq(self.word)
        m.d.comb += Array(self.pair)[self.at[0]].eq(self.at)
        m.d.comb += self.mixed[3:5].eq(self.at)
        m.d.comb += self.picked.eq(Array([self.word, self.at, 9, self.lanes])[self.at])
        return m


class Nest(Component):
    """Parts, one of them under a modifier, behind ports with layouts and arrays of ports."""

    def __init__(self):
        self._parts = [Store(), Store(), Scramble(seed=0)]
        pair = data.StructLayout({"word": 4, "at": data.ArrayLayout(2, 2)})
        lanes = data.ArrayLayout(12, 2)
        members = {"i": In(pair).array(2), "o": Out(lanes), "y": Out(7), "idle": Out(3, init=5)}
        super().__init__(members)

    def elaborate(self, platform):
        m, (*stores, scramble) = Module(), self._parts
        for n, (store, source) in enumerate(zip(stores, self.i, strict=True)):
            m.submodules[f"store{n}"] = store
            m.d.comb += [store.word.eq(source.word), Cat(store.at).eq(source.at)]
            m.d.comb += [store.mask.eq(self.i[1 - n].word), self.o[n].eq(store.read)]
        empty = Signal(0)
        m.d.sync += empty.eq(empty + 1)
        m.submodules.scramble = ResetInserter(self.i[0].word[0])(scramble)
        m.d.comb += [scramble.x0.eq(self.i[1].word), self.y.eq(scramble.y0 + scramble.y1)]
        return m


def printed(blueprint, name="ours"):
    files = component_files({name: (name, blueprint)}, ModuleNames(name), "rtl", no_progress)
    return b"".join(files.values()).decode()


def reference(blueprint, name):
    component, m = blueprint.build(), Module()
    m.domains.sync = sync = ClockDomain()
    m.submodules.whole = component
    top = wiring.Signature({"clk": In(1), "rst": In(1), **component.signature.members}).create()
    vars(top).update(vars(component), clk=sync.clk, rst=sync.rst, signature=top.signature)
    vars(m).update({key: getattr(top, key) for key in (*top.signature.members, "signature")})
    return rtlil.convert(m, name, emit_src=False)


def run(folder, tool, *arguments):
    environment = tool_environment(tool)
    return subprocess.run(
        [tool, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )


def prove(folder, blueprints, edit=lambda text: text):
    """Compares the outputs for all inputs in the first cycles, once each memory has been read."""
    script = []
    for n, blueprint in enumerate(blueprints):
        (folder / f"{n}.v").write_text(edit(printed(blueprint)))
        (folder / f"{n}.il").write_text(reference(blueprint, "theirs"))
        script += [
            f"design -reset; read_verilog {n}.v; read_rtlil {n}.il; proc -norom; memory -nordff",
            "miter -equiv -flatten -make_assert theirs ours both; hierarchy -top both; flatten",
            "opt -keepdc; sat -verify -prove-asserts -set-init-zero -seq 4 -prove-skip 1",
        ]
    return run(folder, "yosys", "-q", "-p", "; ".join(script))


CASES = [Blueprint(Nest), *(Blueprint(Scramble, seed=n) for n in range(8)), Blueprint(Targets)]


def test_the_verilog_means_what_the_rtlil_means(tmp_path):
    result = prove(tmp_path, CASES)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_proof_notices_a_lost_sign(tmp_path):
    result = prove(tmp_path, CASES[1:4], lambda text: text.replace("$signed", "$unsigned"))
    assert "proof did fail" in result.stdout + result.stderr


def test_widths_are_exact_for_verilator_and_icarus_reads_it(tmp_path):
    (tmp_path / "all.v").write_text("".join(printed(b, f"m{n}") for n, b in enumerate(CASES)))
    # Random conditions are often constant in ways that only Verilator sees.
    waived = ["-Wno-MULTITOP", "-Wno-UNSIGNED", "-Wno-CMPCONST"]
    for command in (["verilator", "--lint-only", *waived], ["iverilog", "-g2005"]):
        result = run(tmp_path, *command, "all.v")
        assert (result.returncode, result.stderr) == (0, "")


def test_ports_keep_their_names_and_show_their_layouts():
    text = printed(Blueprint(Nest))
    assert re.search(r"input  wire \[7:0\] i__1, +// word \[3:0\], at \[7:4\]\n", text)
    assert re.search(r"output wire \[23:0\] o, +// 2 x 12 bits, the first lowest\n", text)
    assert re.findall(r"^module (\w+)", text, re.M) == ["ours", "ours_ours_store"]
    assert text.count(".at__1(") == 2
    assert "wire [3:0] i__1_word = i__1[3:0];" in text and ".word(i__1_word)" in text


def test_a_heading_leaves_out_what_does_not_identify_the_hardware():
    spec = SerialMatrix(np.array([[3], [5]]), Shape(4)).array(np.array([[0, 1]]), 2, 8)
    text = printed(Blueprint(spec.build))
    assert "SHA-256" in text and " at 0x" not in text


def test_a_signal_that_bypasses_a_signature_is_refused():
    class Leaky(Component):
        def __init__(self):
            self.count = Signal(2)
            super().__init__({})

        def elaborate(self, platform):
            m = Module()
            m.d.sync += self.count.eq(self.count + 1)
            return m

    class Outer(Component):
        def __init__(self):
            super().__init__({"o": Out(2)})

        def elaborate(self, platform):
            m = Module()
            m.submodules.leaky = leaky = Leaky()
            m.d.comb += self.o.eq(leaky.count)
            return m

    with pytest.raises(TypeError, match="Outer uses count"):
        printed(Blueprint(Outer))


@pytest.mark.parametrize(
    ("statements", "error"),
    [
        (lambda i, o: [i.eq(0), o.eq(i)], DriverConflict),
        (lambda i, o: o.eq(Cat(o[1], o[0])), ValueError),
        (lambda i, o: o.eq(i // 3), NotImplementedError),
    ],
)
def test_a_faulty_component_gives_no_verilog(statements, error):
    class Faulty(Component):
        def __init__(self):
            super().__init__({"i": In(2), "o": Out(2)})

        def elaborate(self, platform):
            m = Module()
            m.d.comb += statements(self.i, self.o)
            return m

    with pytest.raises(error):
        printed(Blueprint(Faulty))
