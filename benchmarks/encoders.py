"""Regenerates the tables of docs/evidence.md. It downloads three pretrained models.

    python benchmarks/encoders.py             everything
    python benchmarks/encoders.py minilm rtl  only these runs

The sentences in sentences/ were written for this benchmark. No test sentence is calibrated on.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import torch
import transformers
from tables import WORK, write_table

import hwgen

PAGE, TOKENS, MULTIPLIERS = "evidence.md", 32, 256
MODELS = {
    "bert": "google/bert_uncased_L-2_H-128_A-2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
}
OUTPUTS = {"bert": "last_hidden_state", "minilm": "sentence_embedding", "distilbert": "logits"}
SIMULATED = 4


def tokens(model, part):
    lines = (Path(__file__).parent / "sentences" / f"{part}.txt").read_text("utf-8").splitlines()
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODELS[model])
    padding = {"padding": "max_length", "max_length": TOKENS, "truncation": True}
    return dict(tokenizer(lines, **padding, return_tensors="np"))


def reference(model, data):
    """The float results, from transformers itself."""
    inputs = {name: torch.from_numpy(values) for name, values in data.items()}
    kind = "AutoModelForSequenceClassification" if model == "distilbert" else "AutoModel"
    with torch.no_grad():
        first = getattr(transformers, kind).from_pretrained(MODELS[model])(**inputs)[0].numpy()
    # A cosine does not see the division by the count, nor the normalization.
    return (first * data["attention_mask"][..., None]).sum(1) if model == "minilm" else first


def cosines(first, second):
    return (
        (first * second).sum(-1) / np.linalg.norm(first, axis=-1) / np.linalg.norm(second, axis=-1)
    )


def quantized(model, **options):
    return hwgen.quantize(
        f"hf:{MODELS[model]}",
        sequence_length=TOKENS,
        outputs=[OUTPUTS[model]],
        calibrate=tokens(model, "calibration"),
        **options,
    )


def accuracy(model, **options):
    start = time.process_time()
    graph = quantized(model, **options)
    seconds, data = time.process_time() - start, tokens(model, "test")
    found, wanted = hwgen.run(graph, data).outputs[OUTPUTS[model]], reference(model, data)
    if model == "distilbert":
        result = f"same class {(found.argmax(1) == wanted.argmax(1)).mean():.1%}"
    else:
        each = cosines(found, wanted)
        each = each[data["attention_mask"] > 0] if model == "bert" else each
        result = f"cosine {each.mean():.4f}, least {each.min():.4f}"
    computed = [tensor for tensor in graph.tensors.values() if tensor.data is None]
    grids = [t.quantization for t in computed if t.quantization and "float" in t.dtype]
    wide = sum(grid.high - grid.low > 255 for grid in grids)
    return [result, f"{wide} of {len(grids)}", f"{seconds:.0f}"]


def accuracy_row(model):
    plain = accuracy(model, repairs=["rounding", "bias"], accept_loss=True)[0]
    return [f"`{MODELS[model]}`", f"`{OUTPUTS[model]}`", *accuracy(model), plain]


def rtl_row(_):
    graph, folder = quantized("bert"), WORK / "bert"
    data = {name: values[::50][:SIMULATED] for name, values in tokens("bert", "test").items()}
    report = hwgen.emit_rtl(graph, folder, multipliers=MULTIPLIERS)
    smooth, stalled = (hwgen.simulate(folder, data=data, stalls=stalls) for stalls in (0, 0.3))
    for run in (smooth, stalled):
        np.testing.assert_equal(run.outputs, hwgen.run(graph, data).outputs)
    design, use = report["design"], report["model"]["macs"] / MULTIPLIERS / smooth.interval_cycles
    return [
        design["multipliers"],
        f"{use:.1%}",
        f"{smooth.interval_cycles:,.0f} ({design['interval_cycles']:,})",
        f"{smooth.latency_cycles:,} ({design['latency_cycles']:,})",
        smooth.mismatches + stalled.mismatches,
    ]


RUNS = dict.fromkeys(MODELS, accuracy_row) | {"rtl": rtl_row}
TABLES = {
    "accuracy": (
        list(MODELS),
        [
            *("Model", "Output", "Against float", "16-bit activations", "quantize, s"),
            "Without `smooth` and `widen`",
        ],
    ),
    "rtl": (
        ["rtl"],
        ["Multipliers", "Use", "Interval (predicted)", "Latency (predicted)", "Mismatches"],
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("runs", nargs="*", default=list(RUNS), metavar="RUN", help=", ".join(RUNS))
    WORK.mkdir(parents=True, exist_ok=True)
    kept = {name: WORK / f"encoder-{name}.json" for name in RUNS}
    for name in parser.parse_args().runs:
        row = RUNS[name](name)
        print(*row, sep=" | ", flush=True)
        kept[name].write_text(json.dumps(row))
    for table, (names, header) in TABLES.items():
        if all(kept[name].exists() for name in names):
            write_table(PAGE, table, header, [json.loads(kept[n].read_bytes()) for n in names])


if __name__ == "__main__":
    main()
