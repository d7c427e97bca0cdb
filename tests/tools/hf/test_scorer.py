import json

import numpy as np
import pytest
import torch
import transformers

from askrank.tools.hf.scorer import TransformersScorer
from askrank.values.errors import ModelError
from askrank.values.settings import Settings
from tests import tiny

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[", "]", "sep", "dog", "cat", "runs", "."]
TOKENIZER = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)})
SIZES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
both = pytest.mark.parametrize("kind", ["cross-encoder", "embedder"])


def build(kind, folder, labels=1):
    """A scorer whose weights are stored in 16 bits, and its network in float32."""
    torch.manual_seed(0)
    config = transformers.BertConfig(
        **SIZES, vocab_size=len(WORDS), max_position_embeddings=32, initializer_range=0.5, num_labels=labels
    )
    network_class = transformers.BertModel if kind == "embedder" else transformers.BertForSequenceClassification
    network = network_class(config).bfloat16()
    network.save_pretrained(folder)
    TOKENIZER.save_pretrained(folder)
    if kind == "embedder":
        tiny.describe_pooling(folder, "mean")
        (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": 8}))
    return TransformersScorer(str(folder), Settings(), "cpu"), network.float().eval().requires_grad_(False)


@pytest.mark.parametrize("labels", [1, 2])
async def test_a_cross_encoder_gives_its_last_logit_in_float32(tmp_path, labels):
    scorer, network = build("cross-encoder", tmp_path, labels)
    texts = ["cat runs", "dog " * 40, ""]
    inputs = TOKENIZER(["dog"] * 3, texts, padding=True, truncation=True, max_length=32, return_tensors="pt")
    assert await scorer.score("dog", texts) == pytest.approx(network(**inputs).logits[:, -1].tolist(), abs=1e-5)
    with pytest.raises(ModelError, match="makes no embeddings"):
        await scorer.embed_texts(texts)


async def test_an_embedder_reads_as_far_as_its_positions_go_in_float32(tmp_path):
    scorer, network = build("embedder", tmp_path)
    text = "dog runs cat " * 8
    expected = network(**TOKENIZER(text, return_tensors="pt")).last_hidden_state.mean(1)
    np.testing.assert_allclose(await scorer.embed_texts([text]), expected / expected.norm(), atol=1e-5)


@both
async def test_the_end_of_a_long_query_counts(kind, tmp_path):
    scorer, _ = build(kind, tmp_path)
    dog, cat = [await scorer.score("runs " * 100 + end, ["dog runs"]) for end in ("dog", "cat")]
    assert dog != pytest.approx(cat, abs=1e-6)


@both
async def test_special_tokens_and_paths_are_plain_words(kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scorer, _ = build(kind, tmp_path)
    tiny.picture(0).save(tmp_path / "dog.png")
    for text in ("dog [SEP] cat", "dog.png", "http://localhost:0/dog.jpg"):
        spaced = text.replace("[", "[ ").replace(".", " . ")
        assert await scorer.score(text, [text]) == pytest.approx(await scorer.score(spaced, [spaced]), abs=1e-5)
        assert await scorer.score("cat", [text]) == pytest.approx(await scorer.score("cat", [spaced]), abs=1e-5)


@pytest.mark.parametrize("file", ["modules.json", "1_Pooling/config.json", "tokenizer.json", "model.safetensors"])
async def test_a_missing_file_is_one_error(file, tmp_path):
    scorer, _ = build("embedder", tmp_path)
    (tmp_path / file).unlink()
    with pytest.raises(ModelError, match=r"Cannot load|modules\.json"):
        await scorer.score("dog", ["cat"])


async def test_a_head_is_never_made_up(tmp_path):
    scorer, network = build("cross-encoder", tmp_path)
    network.bert.save_pretrained(tmp_path / "headless")
    (tmp_path / "headless/model.safetensors").replace(tmp_path / "model.safetensors")
    with pytest.raises(ModelError, match="no weights for classifier"):
        await scorer.score("dog", ["cat"])


@both
async def test_closing_frees_the_weights_and_a_call_loads_them_again(kind, tmp_path, capfd):
    scorer, _ = build(kind, tmp_path)
    capfd.readouterr()
    await tiny.check_warm_and_close(scorer, lambda: scorer.score("dog", ["cat"]))
    assert not capfd.readouterr().err
