import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hwgen.backend.emit.image_store import store_files
from hwgen.backend.flow.extents import packed
from hwgen.mapping.devices.board import load_board
from hwgen.mapping.devices.memories import image_memory, with_cache
from tests.gateware.memory.icarus import compiled

BENCH = Path(__file__).with_name("store_bench.v.j2").read_text()


@pytest.mark.parametrize("seed", range(6))
def test_a_packed_image_names_the_same_words(seed):
    random = np.random.default_rng(seed)
    parts = [random.integers(0, most, random.integers(1, 90)) for most in (1, 2, 9, 1 << 60)]
    words = np.concatenate([parts[index] for index in random.integers(0, 4, 60)])
    flash, found = np.frombuffer(packed(words.tobytes(), 80), "<i8"), []
    entries = iter(flash.tolist())
    while len(found) < len(words):
        entry = next(entries)
        found += flash[(entry >> 32) - 10 :][: entry & 0xFFFFFF].tolist()
    assert found == words.tolist() and len(flash) < len(words) / 2


def image(units, digest):
    return struct.pack("<II", units, digest) + np.random.default_rng(digest).bytes(8 * units - 8)


@pytest.mark.parametrize(
    ("board", "width", "units", "source"),
    [
        ("ulx3s-85f", 64, 700, "host"),
        ("ulx3s-85f", 64, 131, "flashed"),
        ("ulx3s-85f", 64, 150, "packed"),
        ("tangnano-20k", 64, 1300, "host"),
        ("icebreaker", 16, 100, "flashed"),
        ("icebreaker", 64, 100, "flashed"),
        ("icebreaker", 16, 601, "cached"),
        ("icebreaker", 16, 201, "copied"),
    ],
)
def test_the_core_gets_the_image_over_and_over_at_the_rate_that_is_promised(
    tmp_path, board, width, units, source
):
    board = load_board(board)
    memory = image_memory(board, board.clock.default_mhz)
    if source in ("cached", "copied"):
        memory, source = with_cache(memory.store, 1024, whole=source == "copied"), "flashed"
    store = replace(memory.store, width=width)
    wanted = image(units, 0x12345678)
    (tmp_path / ("host.bin" if source == "host" else "image.bin")).write_bytes(wanted)
    if source == "packed":
        wanted = wanted[:400] + wanted[104:320] + wanted[40:400] + wanted[976:]
        contents, source = packed(wanted, store.flash.address), "flashed"
        assert len(contents) < 0.6 * len(wanted)
        (tmp_path / "image.bin").write_bytes(contents)
    words = np.frombuffer(wanted, f"<u{width // 8}")
    run = compiled(tmp_path, BENCH, store_files(store, "net"), store=store, source=source)
    digest, *lines = run(source, f"words={len(words)}").splitlines()
    assert digest == "digest 12345678"
    for line, count in zip(lines[:8:2], (len(words), 5, len(words) + 9, 40), strict=True):
        assert [int(word, 16) for word in line.split()[1:]] == np.resize(words, count).tolist()
    cycles = int(lines[1].split()[1])
    saved = min(units, memory.first_words) * (memory.word_cycles - memory.first_cycles)
    assert cycles == pytest.approx(units * memory.word_cycles - saved, abs=90)
