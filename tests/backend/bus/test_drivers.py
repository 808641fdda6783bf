"""`--bus` as a user meets it: the commands, and each driver against the simulated shell."""

import ctypes
import json
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hwgen
from hwgen.integer.file import load_program
from hwgen.integer.golden import execute
from hwgen.integer.host import encode_inputs
from tests.cli.conftest import cli  # noqa: F401
from tests.system.flow.networks import Chain
from tests.system.state.models import dilated_network, samples

# ruff: noqa: F811
EMIT = "emit model.onnx --calibrate data.npz --name net -o out"


@pytest.fixture(autouse=True)
def quick_builds(monkeypatch):
    monkeypatch.setenv("OPT_FAST", "-O0")


def golden(data):
    [outputs] = hwgen.run("out/model/net.hwg", data).outputs.values()
    return outputs


def pynq_driver(bus, monkeypatch):
    """The folder's, on a stand-in for PYNQ. As with a cache, a buffer is a copy of the memory."""

    class Cached(np.ndarray):
        def flush(self):
            self.memory[:] = self

        def invalidate(self):
            self[:] = self.memory

    def allocate(shape, dtype):
        buffer = np.zeros(shape, dtype).view(Cached)
        buffer.memory = bus.allocate(buffer.nbytes)
        buffer.device_address = buffer.memory.device_address
        return buffer

    def overlay(bitstream):
        assert Path(bitstream) == Path("out/build/synth/net.bit").resolve()
        return SimpleNamespace(ip_dict={"network": {"phys_addr": 0x43C00000}})

    pynq = SimpleNamespace(Overlay=overlay, allocate=allocate)
    pynq.MMIO = lambda address, length: {0x43C00000: bus}[address]
    monkeypatch.setitem(sys.modules, "pynq", pynq)
    driver = SimpleNamespace(**runpy.run_path("out/bus/net_driver.py"))
    monkeypatch.setitem(sys.modules, "net_driver", driver)
    return runpy.run_path("out/bus/net_pynq.py")["Accelerator"]()


def c_driver(bus):
    flags = "-std=c99 -Wall -Wextra -Werror -pedantic -shared -fPIC -I out/include -o host.so"
    subprocess.run(["cc", *flags.split(), Path(__file__).with_name("host.c")], check=True)
    library, word = ctypes.CDLL(str(Path("host.so").resolve())), ctypes.c_uint32
    library.kept = (
        ctypes.CFUNCTYPE(word, word)(bus.read),
        ctypes.CFUNCTYPE(None, word, word)(bus.write),
    )
    for name, function in zip(("read_register", "write_register"), library.kept, strict=True):
        ctypes.c_void_p.in_dll(library, name).value = ctypes.cast(function, ctypes.c_void_p).value
    return library


def filled(bus, data):
    buffer = bus.allocate(len(data))
    buffer[:] = np.frombuffer(data, np.uint8)
    return buffer


def test_an_engine_on_a_zynq_takes_a_model_of_other_sizes(cli, monkeypatch):
    assert cli(f"{EMIT} --board pynq-z2 --architecture engine --multipliers 4").status == 0
    images = np.load("data.npz")["x"]
    with hwgen.VirtualBus("out") as bus:
        driver = pynq_driver(bus, monkeypatch)
        np.testing.assert_array_equal(driver.predict(images), golden(images))
        np.testing.assert_array_equal(driver.predict(images[3]), golden(images[3:4]))
        with pytest.raises(ValueError, match=r"shape \(2, 5, 4\)"):
            driver.predict(images.transpose(0, 2, 3, 1))
        with pytest.raises(ValueError, match="not finite"):
            driver.predict(images * np.nan)

    hardware = {path: path.read_bytes() for path in Path("out").glob("[br]*/*.[vt]*")}
    other = Chain(7).dense(3, 7)
    other.save("other.onnx")
    np.save("rows.npy", rows := other.samples(9))
    assert cli("reload out other.onnx --calibrate rows.npy").status == 0
    assert hardware == {path: path.read_bytes() for path in hardware}
    assert "Accelerator" in Path("out/README.md").read_text()
    with hwgen.VirtualBus("out", stalls=0.3) as bus:
        driver = bus.driver()
        np.testing.assert_array_equal(driver.predict(rows), golden(rows))
        codes = np.random.default_rng(0).integers(0, 100, (3, 7), np.int8)
        [expected] = driver.run(codes)
        image = filled(bus, Path("out/mem/net_image.bin").read_bytes()).device_address
        source, result = filled(bus, codes.tobytes()).device_address, bus.allocate(expected.nbytes)
        library = c_driver(bus)
        assert library.classify(0, image, 3, source, result.device_address) == 0
        assert result.tobytes() == expected.tobytes()
        assert library.classify(0, image, 3, source, 0) == 2  # no memory is there to write
        assert library.classify(4, image, 3, source, result.device_address) == -1
        np.testing.assert_array_equal(driver.run(codes)[0], expected)


def test_a_result_per_cycle_passes_through_wishbone(cli):
    chain = Chain(6).dense(3, 6)
    chain.save("model.onnx")
    np.savez("data.npz", x=chain.samples(32))
    narrow = cli(f"{EMIT} --bus wishbone --interval 1 --bus-width 32")
    assert "needs 2.2 cycles for a frame" in " ".join(narrow.err.split())
    assert "slows" not in cli(f"{EMIT} --bus Wishbone --interval 1").err
    assert "Through the bus: 0 mismatches" in cli("sim out --samples 2000 --resets 2").out
    report = json.loads(Path("out/report.json").read_bytes())
    assert report["design"]["bus"]["data_bits"] == 128
    assert report["sim"]["bus"]["interval_cycles"] <= 1.05

    driver = Path("out/bus/net_driver.py")
    driver.write_text(driver.read_text().replace("return outputs", "return [-outputs[0]]"))
    outcome = cli("sim out --samples 4")
    assert outcome.status == 1 and "differ through its bus" in outcome.err


def test_state_lasts_from_job_to_job_until_it_is_cleared(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, output = dilated_network()
    path, steps = model.save(tmp_path, output), samples(12, 2, 1)
    hwgen.emit_rtl(path, "out", name="net", streaming=True, calibrate=steps, interval=40, bus="axi")
    with hwgen.VirtualBus("out") as bus, bus.driver() as driver:
        halves = [driver.predict(steps[:5]), driver.predict(steps[5:])]
        np.testing.assert_array_equal(np.concatenate(halves), golden(steps))
        assert not np.array_equal(driver.predict(steps), golden(steps))
        driver.clear_state()
        np.testing.assert_array_equal(driver.predict(steps), golden(steps))


def test_reload_keeps_the_shell_of_a_loadable_stream(cli):
    assert cli(f"{EMIT} --loadable --multipliers 2 --board pynq-z2").status == 0
    shell, driver = Path("out/bus/net_shell_control.v"), Path("out/bus/net_driver.py")
    before = shell.read_bytes(), driver.read_bytes()
    np.save("wider.npy", 2 * np.load("data.npz")["x"])
    assert cli("reload out model.onnx --calibrate wider.npy").status == 0
    assert shell.read_bytes() == before[0] and driver.read_bytes() != before[1]
    image = json.loads(Path("out/report.json").read_bytes())["design"]["image"]
    assert image["sha256"] in driver.read_text()


def test_an_engine_for_a_board_reads_through_its_shell(cli):
    outcome = cli(f"{EMIT} --bus wishbone --board ulx3s-85f --architecture engine --multipliers 4")
    assert outcome.status == 0 and "through its shell" in " ".join(outcome.err.split())
    assert ".m_axi_araddr(image_axi_araddr)" in Path("out/bus/net_shell.v").read_text()
    assert cli("reload out model.onnx --calibrate data.npz").status == 0


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--bus-width 64", "Add --bus"),
        ("--bus axi --bus-width 48", "one of 32, 64"),
        ("--bus axi --bus-width 32 --architecture engine", "words of 64 bits"),
        ("--bus wishbone --board pynq-z2", "has AXI"),
        ("--board pynq-z2 --clock 118", "--clock 111.111 or --clock 125"),
    ],
)
def test_a_refusal_writes_nothing(cli, options, cause):
    outcome = cli(f"{EMIT} --multipliers 4 {options}")
    assert outcome.status == 2 and cause in " ".join(outcome.err.split())
    assert not Path("out").exists()


def test_predict_converts_a_scale_per_channel_as_the_host_does(cli):
    sizes = np.float32([1, 300, 0.01]).reshape(3, 1, 1)
    chain = Chain(3, 2, 2).layer("Mul", 1 / sizes).conv(2, 3, 1, 1)
    chain.save("model.onnx")
    images = chain.samples(64) * sizes
    np.savez("data.npz", x=images)
    assert cli(f"{EMIT} --bus axi --multipliers 1").status == 0
    driver, program = (
        runpy.run_path("out/bus/net_driver.py"),
        load_program(Path("out/model/net.hwg")),
    )
    [source], [result] = driver["INPUTS"], driver["OUTPUTS"]
    assert np.size(source.scale) == 3
    pixels, whole = source._replace(dtype="uint8"), np.ones(images.shape, int)
    assert pixels.encode(255 * whole).shape == (64, 12)
    for port, data in ((source, whole), (pixels, whole / 2), (pixels, 256 * whole)):
        with pytest.raises(ValueError, match="takes values of"):
            port.encode(data)
    codes = encode_inputs(program, {"x": 1.2 * images})
    np.testing.assert_array_equal(
        source.encode(1.2 * images).flat, codes[program.inputs[0].value].flat
    )
    outputs = execute(program, codes)[program.outputs[0].value]
    np.testing.assert_array_equal(result.decode(outputs), golden(1.2 * images))
