import numpy as np
import pytest

import hwgen
from hwgen.cli import main
from hwgen.support.errors import InputError
from tests.api.report.pages import IMAGES, edited
from tests.backend.emit.designs import contents, emit, small_program


def test_the_command_replaces_its_own_page_with_the_same_bytes(folder, capsys):
    first = hwgen.write_report(folder).read_bytes()
    with pytest.raises(SystemExit) as ending:
        main(["report", str(folder)])
    assert not ending.value.code
    assert "Wrote" in capsys.readouterr().out
    assert (folder / "report.html").read_bytes() == first


def test_the_next_emit_removes_the_page_but_not_one_that_the_user_named(folder):
    page = hwgen.write_report(folder, folder / "tb/../report.html")
    named = hwgen.write_report(folder, folder / "first try.html")
    before = named.read_text()
    emit(small_program(), folder)
    assert not page.exists() and named.read_text() == before
    assert "<h2>Simulation" in before


def test_a_users_report_html_survives_report_and_emit(folder):
    (folder / "report.html").write_text("<!DOCTYPE html>\nmine")
    with pytest.raises(InputError, match="no report of hwgen's"):
        hwgen.write_report(folder)
    emit(small_program(), folder)
    assert (folder / "report.html").read_text() == "<!DOCTYPE html>\nmine"


@pytest.mark.parametrize("name", ["report.json", "rtl", "README.md/page.html"])
def test_an_output_that_is_taken_changes_nothing(folder, name):
    before = contents(folder)
    with pytest.raises(InputError):
        hwgen.write_report(folder, folder / name)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": 3}, "need --data"),
        ({"source": "model.onnx"}, "need --data"),
        ({"data": IMAGES, "samples": 0}, "at least 1"),
        ({"data": IMAGES[:, :, 0]}, "shape"),
    ],
)
def test_bad_options_write_no_page(folder, options, message):
    with pytest.raises(InputError, match=message):
        hwgen.write_report(folder, **options)
    assert not (folder / "report.html").exists()


def test_a_folder_without_a_whole_design_is_refused(folder, tmp_path):
    with pytest.raises(InputError, match="hwgen emit"):
        hwgen.write_report(tmp_path)
    with edited(folder / "report.json") as report:
        report["design"]["stages"].pop()
    with pytest.raises(InputError, match="Emit the design again"):
        hwgen.write_report(folder)


def test_the_configuration_names_the_data_and_how_to_read_it(folder, tmp_path):
    def page(keys, *flags):
        (config := tmp_path / "hwgen.toml").write_text(keys)
        with pytest.raises(SystemExit) as ending:
            main(["report", str(folder), "--config", str(config), *flags])
        return None if ending.value.code else (folder / "report.html").read_bytes()

    large = IMAGES * 1000
    rows = large.reshape(len(large), -1)
    np.savetxt(tmp_path / "rows.csv", rows[:, ::-1], delimiter=",")
    keys = f'data = "rows.csv"\nsamples = 3\n[csv]\ncolumns = {[*range(32, 0, -1)]}'
    wanted = hwgen.write_report(folder, data=large, samples=3, accept_scale=True).read_bytes()
    assert page(keys) is None
    assert page(f"accept_scale = true\n{keys}") == page(keys, "--accept-scale") == wanted
    assert page(keys, "--accept-scale", "--samples", "2") not in (None, wanted)
    assert page("samples = 3") == hwgen.write_report(folder).read_bytes() != wanted
