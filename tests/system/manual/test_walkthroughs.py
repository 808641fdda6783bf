"""Does what the quick start, the tutorials and the developer guide say, each in an empty folder."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from hwgen.backend.toolchain import simulation_environment
from tests.frontends.tflite.layers import Net
from tests.frontends.tflite.writer import RELU, VALID
from tests.system.manual.pages import CHECKOUT, DOCS, page_id
from tests.system.state.test_tflite import with_variables

# These have tests of their own, with a small model in place of the download.
DOWNLOADING = "bert.md", "image-model.md"
TUTORIALS = [page for page in sorted(DOCS.glob("tutorials/*.md")) if page.name not in DOWNLOADING]
GUIDES = [
    DOCS / name
    for name in ("quick-start.md", "integration.md", "bus.md", "state.md", "developing.md")
]
WALKTHROUGHS = [CHECKOUT / "README.md", *TUTORIALS, *GUIDES]
PROMISES = {
    "README.md": ["360 samples: 0 mismatches", "build/cnn/report.html"],
    "docs/tutorials/pytorch.md": ["75 samples: 0 mismatches", "Bitstream: build/synth/iris.bin"],
    "docs/tutorials/tflite.md": ["float32", "12 samples: 0 mismatches"],
    "docs/quick-start.md": ["360 samples: 0 mismatches", "interval 160 cycles"],
    "docs/integration.md": ["The digit is 7"],
    "docs/state.md": ["carries over from each sample", "12 samples: 0 mismatches"],
    "docs/bus.md": ["Through the bus: 0 mismatches", "20 samples through", "registers are at 0x8"],
    "docs/developing.md": ["Wrote gelu.hwg", "Wrote snake", "Wrote energy", "(1 of 1)"],
}


def follow(page, folder):
    environment = simulation_environment()
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), environment["PATH"]])
    return subprocess.run(
        [sys.executable, Path(__file__).with_name("follow.py"), page],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def stand_in_for_tensorflow(folder):
    net = Net()
    x = net.op(
        "QUANTIZE",
        [net.input((1, 8, 8, 1), "float32")],
        (1, 8, 8, 1),
        (1 / 255, -128),
        dtype="int8",
    )
    x = net.dense(net.reshape(net.conv(x, 4, (3, 3), (2, 2), VALID, activation=RELU), 1, 36), 10)
    scores = net.op("DEQUANTIZE", [x], (1, 10), dtype="float32")
    (folder / "model.tflite").write_bytes(net.finish(scores))
    np.savez(folder / "test.npz", x=net.random.random((12, 8, 8, 1), np.float32))


def stand_in_for_a_wake_word(folder):
    net, scores = with_variables()
    (folder / "okay_nabu.tflite").write_bytes(net.finish(scores))
    np.savez(folder / "features.npz", x=net.random.integers(-128, 128, (12, 1, 1, 3), np.int8))


@pytest.mark.parametrize("page", WALKTHROUGHS, ids=page_id)
def test_a_reader_can_follow(page, tmp_path):
    if page.name == "tflite.md":
        stand_in_for_tensorflow(tmp_path)
    if page.name == "state.md":
        stand_in_for_a_wake_word(tmp_path)
    done = follow(page, tmp_path)
    assert done.returncode == 0, done.stdout
    for promise in PROMISES.get(page_id(page), ()):
        assert promise in done.stdout


def test_a_reader_can_follow_the_guides_to_the_links(tmp_path):
    guides = (DOCS / "boards.md").read_text("utf-8").split("\n## The link to the host")[1]
    (page := tmp_path / "links.md").write_text(guides.split("\n## ")[0], "utf-8")
    done = follow(page, tmp_path)
    assert done.returncode == 0, done.stdout
    assert "20 samples over the UART" in done.stdout and "frames/s over SPI" in done.stdout


@pytest.mark.parametrize("fault", ["sh\nfalse | cat\ntrue", "python\nassert 1 == 2"])
def test_a_failing_block_fails_its_page_unless_it_is_marked(fault, tmp_path):
    page = tmp_path / "page.md"
    marked = f"<!-- not run: it fails -->\n```{fault}\n```\n"
    page.write_text(marked)
    assert follow(page, tmp_path).returncode == 0
    page.write_text(f"{marked}```{fault}\n```\n")
    assert follow(page, tmp_path).returncode == 1
