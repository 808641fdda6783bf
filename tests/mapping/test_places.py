"""The hardware's indexing, against places that were counted by hand and the golden model's."""

import numpy as np

from hwgen.integer import walks, windows
from hwgen.integer.golden import compute
from hwgen.integer.primitives import Pool, Rearrange, Reduction, Walk
from hwgen.mapping import places
from hwgen.mapping.places import OUTSIDE

LINK = {"name": "step", "inputs": ("x",), "output": "y", "fill": OUTSIDE}


def pool(**window):
    return Pool(**LINK, reduction=Reduction.SUM, **window)


def test_a_padded_dilated_window_reads_these_places():
    step = pool(kernel=(1, 2), dilation=(1, 2), stride=(1, 2), padding=(0, 1))
    read = places.window_places(step, (1, 4, 2), (1, 2, 2))
    assert read.tolist() == [[[OUTSIDE, OUTSIDE], [2, 3]], [[2, 3], [6, 7]]]


def test_random_windows_read_what_the_golden_model_reads():
    random, padded = np.random.default_rng(0), set()
    for _ in range(200):
        sizes = ("kernel", "stride", "dilation", "run", "run_stride")
        window = {name: tuple(random.integers(1, 3, 2).tolist()) for name in sizes}
        step = pool(**window, padding=tuple(random.integers(-1, 2, 2).tolist()))
        source = (*random.integers(3, 9, 2).tolist(), 2)
        result = (*(random.integers(1, 3, 2) * step.run).tolist(), 2)
        weights = random.integers(1000, size=np.prod(source) + 1)
        weights[OUTSIDE] = step.fill
        expected = compute(step, result, weights[:-1].reshape(1, *source))
        read = places.window_places(step, source, result)
        assert weights[read].sum(axis=1).ravel().tolist() == expected.ravel().tolist()
        has_padding = places.window_has_padding(step, source, result)
        assert has_padding == (OUTSIDE in read) == windows.reads_padding(step, source, result)
        padded.add(has_padding)
    assert padded == {False, True}


def test_random_moves_read_what_the_golden_model_reads():
    random, padded = np.random.default_rng(0), set()
    for _ in range(200):
        moves = random.integers((1, 0, -1), (4, 3, 3), (random.integers(1, 5), 3)).tolist()
        start = tuple(random.integers(0, 3, 3).tolist())
        step = Rearrange(**LINK, view=(3, 5, 4), start=start, walks=tuple(Walk(*m) for m in moves))
        read = places.source_places(step)
        assert read.tolist() == walks.gather(step, np.arange(60)[None]).ravel().tolist()
        assert places.move_has_padding(step) == (OUTSIDE in read)
        padded.add(OUTSIDE in read)
    assert padded == {False, True}
