import shutil
import subprocess

import pytest

from hwgen import emit_rtl
from tests.system.state.test_tflite import with_variables

PROGRAM = """#include <stdio.h>
#include "rtl/include/net.h"
static void drive(void *pin, int level) { printf("%s=%d ", (char *)pin, level); }
int main(void) { net_clear_state(drive, "clear_state"); return !NET_CARRIES_STATE; }
"""


@pytest.mark.skipif(not shutil.which("gcc"), reason="gcc is not on PATH")
def test_the_header_pulses_clear_state(tmp_path):
    net, output = with_variables()
    (tmp_path / "model.tflite").write_bytes(net.finish(output))
    emit_rtl(tmp_path / "model.tflite", tmp_path / "rtl", name="net")
    (tmp_path / "main.c").write_text(PROGRAM)
    command = "gcc -std=c99 -Wall -Wextra -Werror main.c -lm && ./a.out"
    assert (
        subprocess.check_output(command, shell=True, cwd=tmp_path)
        == b"clear_state=1 clear_state=0 "
    )
