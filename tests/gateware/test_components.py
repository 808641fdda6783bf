"""Every component on Verilator. To add one, give it a `Case` in `cases`."""

import pytest

from tests.gateware.bench import simulate
from tests.gateware.cases import BUILDS


@pytest.mark.parametrize("build", BUILDS)
def test_components_keep_their_promises(build, tmp_path):
    simulate(build, BUILDS[build], tmp_path)
