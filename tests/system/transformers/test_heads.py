"""Which heads of a saved model are dropped, and which are refused."""

import numpy as np
import pytest
import transformers

import hwgen
from hwgen.support.errors import InputError
from tests.system.transformers import tiny

DATA = tiny.sentences(4)


@pytest.mark.parametrize("kind", ["BertForMaskedLM", "BertForPreTraining"])
def test_a_base_checkpoint_is_its_encoder(kind, tmp_path, caplog):
    (model := tiny.bert(getattr(transformers, kind))).save_pretrained(tmp_path)
    found = hwgen.run_float(hwgen.load(tmp_path, sequence_length=tiny.TOKENS), DATA).outputs
    wanted = tiny.results(model.bert, DATA)["last_hidden_state"]
    np.testing.assert_allclose(found["last_hidden_state"], wanted, atol=1e-4)
    assert "without its pre-training head" in caplog.text


@pytest.mark.parametrize("kind", ["BertForMultipleChoice", "BertForNextSentencePrediction"])
def test_another_task_head_is_refused_in_files_and_kept_in_a_module(kind, tmp_path):
    (model := tiny.bert(getattr(transformers, kind))).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=f"is a {kind}.*Python API"):
        hwgen.load(tmp_path, sequence_length=tiny.TOKENS)
    data = DATA
    if "Choice" in kind:
        data = {name: rows.reshape(2, 2, -1) for name, rows in DATA.items()}
    found = hwgen.run_float(hwgen.load(model, example_input=data), data).outputs
    np.testing.assert_allclose(found["logits"], tiny.results(model, data)["logits"], atol=1e-4)
