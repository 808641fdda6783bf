"""What the machine lacks is named, with a way forward."""

import shutil

import pytest

from hwgen.sim.compiler import Compiler
from hwgen.sim.plan import BenchError


def test_the_folders_own_testbench_names_a_missing_compiler(tmp_path):
    (tmp_path / "make").symlink_to(shutil.which("make"))
    (tmp_path / "obj").mkdir()
    (tmp_path / "obj/Vtop.mk").write_text("VERILATOR_ROOT = /nowhere\nCXX = c++\n")
    with pytest.raises(BenchError, match=r"apt install g\+\+"):
        Compiler(tmp_path / "obj", {"PATH": str(tmp_path)})
