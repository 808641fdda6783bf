import json
import os
import re
import struct
import subprocess
import sys

import numpy as np
import pytest

from hwgen.backend.simulation import simulate
from hwgen.backend.toolchain import simulation_environment
from hwgen.integer.builder import ProgramBuilder
from hwgen.integer.golden import execute
from hwgen.integer.range import Range
from hwgen.sim import builder, compiler, runner
from hwgen.support.errors import CheckError, InputError
from tests.backend.emit.designs import emit, small_program

PROGRAM = small_program()
IMAGES = np.random.default_rng(2).integers(-128, 128, (21, 5, 5, 3))


def report(folder):
    return json.loads((folder / "report.json").read_text())


def check_waves(path):
    """An FST file's header has its first and last time, and counts of what follows."""
    start, end, signals, blocks = struct.unpack_from(">9xQQ32xQQ", path.read_bytes())
    assert start < end and signals > 20 and blocks > 0


def simulators(folder):
    return {path.name: path.stat().st_mtime for path in folder.glob("build/sim/simulator-*")}


def change_weight(folder, layer):
    """Moves the first weight of the layer by 64."""
    stages = [stage for stage in report(folder)["design"]["stages"] if stage["layer"] == layer]
    [path] = [folder / name for stage in stages for name in stage["memories"] if "weight" in name]
    first, *rest = path.read_text().splitlines()
    path.write_text("\n".join([f"{int(first, 16) ^ 64:x}", *rest]) + "\n")


@pytest.mark.parametrize("stalls", [0, 0.3, 0.95])
def test_outputs_equal_the_golden_model_without_a_rebuild(folder, stalls):
    before = simulators(folder)
    result = simulate(folder, data=IMAGES, stalls=stalls)
    [expected] = execute(PROGRAM, {"image": IMAGES}).values()
    [actual] = result.outputs.values()
    np.testing.assert_array_equal(actual.ravel(), expected.ravel())
    assert (result.samples, result.mismatches, result.steady) == (21, 0, not stalls)
    assert report(folder)["sim"]["cycles"] == result.cycles
    assert simulators(folder) == before
    if stalls > 0.9:
        assert result.interval_cycles > 2 * report(folder)["design"]["interval_cycles"]


def test_an_optimized_build_in_parts_gives_the_same(folder, monkeypatch):
    plain = simulate(folder, data=IMAGES)
    before = set(folder.glob("build/sim/simulator-*"))
    monkeypatch.delenv("OPT_FAST")
    monkeypatch.setattr(builder, "_CYCLES_TO_OPTIMIZE", 0)
    monkeypatch.setattr(compiler, "_MOST_PART_BYTES", 200_000)
    monkeypatch.setattr(
        builder, "_VERILATOR_FLAGS", [*builder._VERILATOR_FLAGS, "--output-split", "2000"]
    )
    np.testing.assert_equal(simulate(folder, data=IMAGES).outputs, plain.outputs)
    assert not before & set(folder.glob("build/sim/simulator-*"))


def test_one_sample_measures_what_many_do(folder):
    one, many = simulate(folder, samples=1), simulate(folder, samples=300)
    design = report(folder)["design"]
    assert (one.samples, many.samples) == (1, 300)
    assert one.interval_cycles == many.interval_cycles == design["interval_cycles"]
    assert one.latency_cycles == many.latency_cycles == design["latency_cycles"]
    assert many.cycles == pytest.approx(300 * many.interval_cycles, rel=0.02)


def test_processes_and_batches_keep_the_order_of_samples(folder, monkeypatch):
    monkeypatch.setattr(runner, "cores", lambda: 2)
    monkeypatch.setattr(runner, "_CYCLES_PER_PROCESS", 1)
    plan = folder / "tb/plan.json"
    plan.write_text(json.dumps({**json.loads(plan.read_text()), "batch_frames": 4}))
    [actual] = simulate(folder, data=IMAGES, stalls=0.2).outputs.values()
    [expected] = execute(PROGRAM, {"image": IMAGES}).values()
    np.testing.assert_array_equal(actual.ravel(), expected.ravel())
    assert report(folder)["sim"]["processes"] == 2


def test_a_changed_weight_names_its_layer_though_the_outputs_survive(folder):
    change_weight(folder, "first")
    images = np.zeros_like(IMAGES)
    images[7, 2, 1, 0] = 100  # the only value that meets the changed weight
    with pytest.raises(CheckError, match=r"Layer 'first'.* sample 7 at position \(2, 1, 0\)") as e:
        simulate(folder, data=images, stalls=0.3)
    expected, actual = map(int, re.findall(r"(?:expected|actual) (-?\d+)", str(e.value)))
    assert expected == execute(PROGRAM, {"image": images}, ["first_2"])["first_2"][7, 2, 1, 0]
    assert abs(actual - expected) in (12, 13)  # 64 * 100 / 2**9
    sim = report(folder)["sim"]
    assert (sim["passed"], sim["mismatches"]) == (False, 0) and sim["inner_mismatches"] > 0


def test_a_changed_weight_in_the_last_layer_counts_mismatches(folder):
    change_weight(folder, "last")
    with pytest.raises(CheckError, match="Layer 'last'"):
        simulate(folder)
    assert report(folder)["sim"]["mismatches"] > 0


def test_a_difference_at_a_port_is_found_in_a_later_batch(folder):
    plan = folder / "tb/plan.json"
    plan.write_text(json.dumps({**json.loads(plan.read_text()), "batch_frames": 4}))
    vectors = dict(np.load(folder / "tb/vectors.npz"))
    output = vectors[list(vectors)[-1]]
    right = output[9, 2]
    output[9, 2] ^= 1
    np.savez(folder / "tb/vectors.npz", **vectors)
    message = rf"sample 9 at position \(0, 0, 2\): expected {right ^ 1}, actual {right} "
    with pytest.raises(CheckError, match=message):
        simulate(folder)
    assert report(folder)["sim"]["mismatches"] == 1


def test_faults_in_the_verilog_are_named(folder):
    """One build, in which a file chooses the fault as the simulator starts."""
    top = folder / "rtl/net_top.v"
    stream = re.search(r"wire (pool\w*)__valid", top.read_text())[1]
    text = top.read_text()
    for old, new in [
        (");\n", '); reg [3:0] fault [0:0]; initial $readmemh("fault", fault); wire v, l, k;\n'),
        (f".o0__valid({stream}__valid)", ".o0__valid(v)"),
        (".axis__tlast(m_axis_tlast)", ".axis__tlast(l)"),
        ("assign m_axis_tvalid =", "assign k ="),
        (
            "endmodule",
            f"""assign {stream}__valid = v && fault[0] != 1;
            assign m_axis_tlast = l && fault[0] != 2;
            reg [2:0] frames = 0;
            always @(posedge clk) if (k && l || frames == 4) frames <= frames + 1;
            wire again = frames == 4 && fault[0] == 3;
            assign m_axis_tvalid = k || again;
            endmodule""",
        ),
    ]:
        assert old in text
        text = text.replace(old, new, 1)
    top.write_text(text)
    for fault, message in [
        (1, rf"hangs: stream {stream} \(layer 'pool'\) stalled at beat 0"),
        (2, "m_axis has the wrong tlast"),
        (3, "m_axis sent more beats"),
    ]:
        (folder / "fault").write_text(f"{fault}\n")
        with pytest.raises(CheckError, match=message):
            simulate(folder, samples=4)
        assert report(folder)["sim"]["passed"] is False


def test_no_old_result_stays_in_the_report(folder):
    assert report(folder)["sim"]["passed"]
    emit(PROGRAM, folder)
    assert "sim" not in report(folder)
    simulate(folder, samples=1)
    (folder / "rtl/net_top.v").write_text("module broken")
    with pytest.raises(InputError, match=r"net_top\.v"):
        simulate(folder)
    assert "sim" not in report(folder)


def test_make_sim_needs_no_hwgen(folder, tmp_path):
    (tmp_path / "hwgen.py").write_text("raise ImportError('hwgen is not installed')")
    environment = {**simulation_environment(), "PYTHONPATH": os.fspath(tmp_path)}

    def make_sim():
        command = ["make", "sim", f"PYTHON={sys.executable}", "STALLS=0.3"]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    passed = make_sim()
    assert passed.returncode == 0 and "PASS" in passed.stdout, passed.stdout + passed.stderr
    change_weight(folder, "first")
    failed = make_sim()
    assert failed.returncode != 0 and "Layer 'first'" in failed.stdout


def test_several_ports_and_waves(tmp_path):
    builder = ProgramBuilder()
    left = builder.input("left", (3, 1, 3), Range(0, 255))
    right = builder.input("right", (1, 1, 7), Range(-1000, 1000))
    program = builder.finish(
        builder.conv(right, np.arange(-7, 7).reshape(2, 1, 1, 7), name="wide"),
        builder.rescale(left, name="halve", shift=1),
    )
    emit(program, tmp_path)
    random = np.random.default_rng(3)
    data = {
        "left": random.integers(0, 256, (5, 3, 1, 3)),
        "right": random.integers(-1000, 1001, (5, 1, 1, 7)),
    }
    result = simulate(tmp_path, data=data, stalls=0.4, waves=True)
    for name, expected in execute(program, data).items():
        np.testing.assert_array_equal(result.outputs[name].ravel(), expected.ravel())
    check_waves(tmp_path / result.waves)


@pytest.mark.parametrize(
    ("options", "message"), [({"stalls": 1}, "fraction"), ({"samples": 0}, "at least 1")]
)
def test_bad_options_are_refused(folder, options, message):
    with pytest.raises(InputError, match=message):
        simulate(folder, **options)


def test_a_memory_file_that_is_not_hex_is_named(folder):
    path = next(folder.glob("mem/*"))
    path.write_text("weights\n")
    with pytest.raises(InputError, match=path.name):
        simulate(folder)


def test_missing_files_are_refused(folder, tmp_path):
    with pytest.raises(InputError, match="hwgen emit"):
        simulate(tmp_path)
    next(folder.glob("mem/*")).unlink()
    with pytest.raises(InputError, match=r"\.mem is missing"):
        simulate(folder)
