import numpy as np
import pytest
import torch
import transformers

from askrank import Library, Reranker
from askrank.tools.hf.encoder import TransformersEncoder
from askrank.values.errors import ModelError
from askrank.values.settings import Settings
from tests import tiny
from tests.fakes import ColourModel, swatches

SIZES = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "red", "blue", "cat", "dog"]


def save_chinese_clip(folder, spoil=lambda network: None):
    """Its text tower is a BERT, which must not attend to the padding."""
    torch.manual_seed(0)
    text = SIZES | {"vocab_size": len(WORDS), "max_position_embeddings": 128, "initializer_range": 0.3}
    vision = SIZES | {"image_size": 32, "patch_size": 8}
    network = transformers.ChineseCLIPModel(transformers.ChineseCLIPConfig(text_config=text, vision_config=vision))
    with torch.no_grad():
        spoil(network)
    network.save_pretrained(folder)
    tokenizer = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)})
    pixels = transformers.ChineseCLIPImageProcessor(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32})
    transformers.ChineseCLIPProcessor(pixels, tokenizer).save_pretrained(folder)
    return network.eval(), tokenizer


async def test_a_bert_text_tower_does_not_read_its_padding(tmp_path):
    network, tokenizer = save_chinese_clip(tmp_path)
    texts = ["a red cat", "dog"]
    vectors = await TransformersEncoder(str(tmp_path), Settings(precision="float32"), "cpu").embed_texts(texts)
    with torch.no_grad():
        expected = [network.get_text_features(**tokenizer(text, return_tensors="pt")).pooler_output for text in texts]
    np.testing.assert_allclose(vectors, torch.nn.functional.normalize(torch.cat(expected)), atol=1e-5)


async def test_closing_frees_the_weights_and_a_call_loads_them_again(tmp_path):
    save_chinese_clip(tmp_path)
    encoder = TransformersEncoder(str(tmp_path), Settings(), "cpu")

    async def use():
        return [await encoder.embed_texts(["a cat"]), await encoder.embed_pictures([tiny.picture(0)])]

    await tiny.check_warm_and_close(encoder, use)


@pytest.mark.parametrize("tower", ["visual_projection", "text_projection"])
def test_a_vector_that_overflowed_is_an_error_and_is_not_kept(tmp_path, tower):
    save_chinese_clip(tmp_path / "clip", lambda network: getattr(network, tower).weight.fill_(torch.inf))
    files = swatches(tmp_path / "photos", ["red", "blue"])
    reranker = Reranker(model=ColourModel(), encoder=f"hf:{tmp_path / 'clip'}", precision="float32")
    library = Library(tmp_path / "photos", reranker)
    for _ in range(2):
        with pytest.raises(ModelError, match="not finite"):
            library.search("red")
        with pytest.raises(ModelError, match="not finite"):
            reranker.rerank("red", files)
    assert not library.files
