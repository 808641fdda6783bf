import pytest

import hwgen
from hwgen.api.report import charts, diagram
from hwgen.api.report.facts import read_facts
from hwgen.support.errors import CheckError
from tests.api.report.pages import MARKUP, edited, page_of, synthesis, text


def test_after_emit_it_names_the_commands_that_are_left(emitted, tmp_path):
    page = page_of(emitted, output=tmp_path / "page.html")
    assert f"not run hwgen sim {emitted}" in text(page, "simulation")
    assert f"not run hwgen synth {emitted}" in text(page, "timing")
    assert "Area is estimated" in text(page, "layers")
    assert "hwgen sim" in text(page, "timeline")
    assert "Peak held" not in text(page, "queues")


def test_only_the_slowest_layer_is_the_bottleneck(folder):
    # 16 pixels × 3 outputs × 27 inputs on one multiplier, less the 4 × 3 × 9 products below the map
    assert text(page_of(folder), "layers").count("bottleneck") == 1
    design = read_facts(folder).design
    assert (design.bottlenecks, design.most_cycles) == ([MARKUP], 1188)


def test_the_timeline_runs_from_the_first_beat_to_the_latency(folder):
    facts = read_facts(folder)
    spans = charts.timeline(facts)
    assert [span.name for span in spans] == [layer.name for layer in facts.design.layers]
    assert (spans[0].start, spans[-1].end) == (0, facts.design.latency_cycles)
    assert all(span.start <= span.first_result <= span.end for span in spans)
    slowest = next(span for span in spans if span.name == MARKUP)
    assert slowest.end - slowest.start >= 1188


@pytest.mark.parametrize("stalls", [0, 0.5])
def test_fifos_fill_before_the_bottleneck_and_never_pass_their_depth(folder, stalls):
    hwgen.simulate(folder, stalls=stalls)
    uses = {use.stage.name: use for use in charts.queue_uses(read_facts(folder))}
    assert all(1 <= use.peak.held <= use.peak.claimed <= use.depth for use in uses.values())
    assert uses["image_port"].peak.held == uses["image_port"].depth
    assert any(use.peak.held < use.depth for use in uses.values())


def test_the_diagram_has_the_skip_connection_with_its_fifo(folder):
    drawn = diagram.draw(read_facts(folder))
    [link] = {wire.link.sink: wire.link for wire in drawn.wires if wire.tag}.values()
    source, sink = (drawn.boxes[end].stage for end in (link.source, link.sink))
    assert (source.layer, sink.kind, link.widths) == ("stem", "elementwise", ["1×8"])
    assert link.buffer == f"FIFO {link.fifos[0].queue_depth}"


def test_a_mismatch_is_shown_with_its_cause(folder):
    [weights] = folder.glob("mem/*scores*weight*")
    weights.write_text("0\n" * len(weights.read_text().split()))
    with pytest.raises(CheckError):
        hwgen.simulate(folder)
    verdict = text(page_of(folder), "simulation")
    assert f"failed hwgen sim '{folder}' Layer 'scores' is the first to differ" in verdict


def test_a_hang_has_no_timeline(folder):
    with edited(folder / "report.json") as report:
        untimed = {"latency_cycles": None, "interval_cycles": None, "first_frame": []}
        report["sim"] |= {"passed": False, "failure": "The design hangs.", **untimed}
    assert "failed before it could time a frame" in text(page_of(folder), "timeline")


@pytest.mark.parametrize(
    ("routed", "state", "cause"),
    [
        ({}, "not run", "synthesized, but not routed"),
        ({"note": "Not routed: too many pins."}, "not run", "too many pins"),
        ({"fmax_mhz": 120.5, "timing_met": True}, "passed", "120.5 MHz"),
        ({"timing_met": False, "untimed": ["ALU54B.A"]}, "failed", "known for ALU54B.A"),
        ({"fmax_mhz": 120, "timing_met": False, "hold_slack_ns": -0.2}, "failed", "0.2 ns too"),
        ({"fmax_mhz": 80.0, "timing_met": False}, "failed", "80 MHz; its clock is 100 MHz"),
    ],
)
def test_synthesis_replaces_the_estimate_and_decides_timing(folder, routed, state, cause):
    with edited(folder / "report.json") as report:
        report["synth"] = synthesis(report, **routed)
    page = page_of(folder)
    assert text(page, "timing").startswith(f"Timing {state}")
    assert cause in text(page, "timing")
    assert "Area is synthesized" in text(page, "layers")
    assert "7,001" in text(page, "layers")


def test_a_design_too_large_for_its_board_fails(tmp_path):
    hwgen.emit_rtl("zoo:mlp", tmp_path, board="icebreaker", multipliers=2)
    with edited(tmp_path / "report.json") as report:
        report["synth"] = synthesis(report)
    verdict = text(page_of(tmp_path), "timing")
    assert verdict.startswith("Timing failed")
    assert "needs 31,000 logic cells of 5,280" in verdict


def test_an_unrolled_design_has_adders_and_no_fifo_or_bottleneck(unrolled):
    page = page_of(unrolled)
    assert "none is a bottleneck" in text(page, "layers")
    assert "Adders" in text(page, "layers")
    assert "no FIFO" in text(page, "queues")


def test_an_older_folder_says_what_it_lacks(folder):
    with edited(folder / "tb/plan.json") as plan:
        plan["format"] = 1
        del plan["real_samples"]
    with edited(folder / "report.json") as report:
        design = report["design"]
        del report["sim"]["design_digest"]
        for record in (design, *design["layers"], *design["stages"], report["sim"]):
            for key in ("adders", "queue_depth", "first_frame", "queues", "netlist"):
                record.pop(key, None)
    page = page_of(folder)
    assert "passed" in text(page, "simulation")
    assert "did not time the streams" in text(page, "timeline")
    assert "An older hwgen" in text(page, "queues")
    assert "may be random or extreme" in text(page, "quantization")


@pytest.mark.parametrize(
    ("end", "expected"), [(1, [0]), (14, [0, 2, 4, 6, 8, 10, 12]), (8145, [0, 2000, 4000, 6000])]
)
def test_ticks_are_round(end, expected):
    assert list(charts.ticks(end)) == expected
