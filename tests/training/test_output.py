"""Commands that write a model after their work take `force` to the end."""

import pytest

import hwgen
from hwgen.cli import main
from hwgen.quant import is_quantized
from hwgen.support.errors import InputError
from hwgen.training import finetune


def test_finetune_replaces_a_users_file_only_with_force(tmp_path):
    (output := tmp_path / "mine.hwg").write_text("notes")
    with pytest.raises(InputError, match="--force"):
        finetune("zoo:mlp", "zoo:digits", output, epochs=1)
    finetune("zoo:mlp", "zoo:digits", output, epochs=1, force=True)
    assert is_quantized(hwgen.load(output))


def test_explain_takes_force_from_the_configuration(tmp_path):
    (output := tmp_path / "mine.hwg").write_text("notes")
    (config := tmp_path / "hwgen.toml").write_text('force = true\nmodel = "zoo:mlp"')
    name = hwgen.load("zoo:mlp").outputs[0]
    with pytest.raises(SystemExit) as ending:
        main(["quantize", "--config", str(config), "--explain", name, "-o", str(output)])
    assert not ending.value.code
    assert is_quantized(hwgen.load(output))
