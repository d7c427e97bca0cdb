import json
import re
import sys

import numpy as np
import open_clip
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from skimage import data as samples
from transformers import AutoModel, AutoProcessor

from askrank.tools.open_clip_encoder import OpenClipEncoder
from askrank.tools.protocols import Encoder
from askrank.tools.windows import l2_normalize
from askrank.values.errors import ModelError
from askrank.values.settings import Settings
from tests.tiny import check_warm_and_close

SIGLIP = "google/siglip-base-patch16-224"
# A ResNet, whose batch norm gives train mode away.
TINY = {
    "embed_dim": 8,
    "vision_cfg": {"image_size": 32, "layers": [1, 1, 1, 1], "width": 8},
    "text_cfg": {"context_length": 12, "width": 8, "heads": 1, "layers": 1},
}


def save(folder, config, weights=None, **preprocess):
    (folder / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": preprocess}))
    if weights:
        save_file({k: v.clone() for k, v in weights.items()}, folder / "open_clip_model.safetensors")
    return OpenClipEncoder(f"local-dir:{folder}", Settings(), "cpu")


def tiny(folder, seed=0):
    torch.manual_seed(seed)
    return save(folder, TINY, open_clip.CLIP(**TINY).state_dict())


async def test_closing_frees_the_weights_and_a_call_loads_them_again(tmp_path):
    encoder = tiny(tmp_path)
    await check_warm_and_close(encoder, lambda: encoder.embed_texts(["a dog"]))


async def test_a_folder_under_the_home_of_no_user_is_a_model_error():
    with pytest.raises(ModelError, match="~nouser"):
        await OpenClipEncoder("local-dir:~nouser/clip", Settings(), "cpu").card()


async def test_a_config_without_weights_is_refused(tmp_path):
    with pytest.raises(ModelError, match="weights"):
        await save(tmp_path, TINY).card()


@pytest.mark.parametrize(("name", "advice"), [("ViT-B/32", "laion2b_s34b_b79k"), ("timm/typo", "hf-hub:ID")])
async def test_a_name_without_weights_is_refused(name, advice):
    with pytest.raises(ModelError, match=advice):
        await OpenClipEncoder(name, Settings()).embed_texts(["a dog"])


async def test_a_missing_extra_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "open_clip", None)
    with pytest.raises(ModelError, match=re.escape('pip install ".[open-clip]"')):
        await OpenClipEncoder("ViT-B-32:openai", Settings()).card()


async def test_a_picture_does_not_depend_on_its_batch(tmp_path):
    encoder, pictures = tiny(tmp_path), [Image.new("RGB", (40, 50), (7 * i, 0, 90)) for i in range(34)]
    together, [alone] = await encoder.embed_pictures(pictures), await encoder.embed_pictures(pictures[1:2])
    assert isinstance(encoder, Encoder)
    assert (together.shape, await encoder.side()) == ((34, 8), 32)
    np.testing.assert_allclose(together[1], alone, atol=1e-5)


async def test_no_word_is_lost_to_length_or_to_a_special_token(tmp_path):
    texts = [f"{start} {end}" for start in ("a long text " * 9, "<end_of_text>") for end in ("dog", "cat")]
    rows = await tiny(tmp_path).embed_texts(texts)
    assert not np.allclose(rows[0], rows[1], atol=1e-4)
    assert not np.allclose(rows[2], rows[3], atol=1e-4)


async def test_the_revision_follows_the_weights(tmp_path):
    first, again, other = [await tiny(tmp_path, seed).card() for seed in (0, 0, 1)]
    assert first == again != other


def as_open_clip(siglip):
    """A transformers SigLIP's tensors, under open_clip's names."""
    old = siglip.state_dict()
    for key in [key for key in old if ".q_proj." in key]:
        old[key.replace("q_proj", "qkv")] = torch.cat([old.pop(key.replace("q_proj", f"{x}_proj")) for x in "qkv"])
    for part in ("weight", "bias"):
        fused = old.pop(f"vision_model.head.attention.in_proj_{part}")
        old[f"vision_model.head.q.{part}"], old[f"vision_model.head.kv.{part}"] = fused.tensor_split([len(fused) // 3])
    towers = {
        "vision_model": """vision_model=visual.trunk encoder.layers=blocks layer_norm=norm self_attn=attn out_proj=proj
            embeddings.patch_embedding=patch_embed.proj embeddings.position_embedding.weight=pos_embed
            post_layernorm=norm layernorm=norm head=attn_pool attention.= probe=latent""",
        "text_model": """text_model=text encoder.layers=transformer.resblocks final_layer_norm=ln_final layer_norm=ln_
            self_attn=attn qkv.=in_proj_ fc1=c_fc fc2=c_proj head=text_projection
            embeddings.position_embedding.weight=positional_embedding embeddings.=""",
    }
    new = {}
    for key, tensor in old.items():
        for rule in towers.get(key.partition(".")[0], "").split():
            key = key.replace(*rule.split("="))
        new[key] = tensor[0] if key.startswith("logit") else tensor[None] if key.endswith("pos_embed") else tensor
    return new


@pytest.mark.models
async def test_real_weights_agree_with_transformers(tmp_path):
    siglip, processor = AutoModel.from_pretrained(SIGLIP), AutoProcessor.from_pretrained(SIGLIP)
    processor.tokenizer.save_pretrained(tmp_path)
    config = open_clip.get_model_config("ViT-B-16-SigLIP")
    encoder = save(tmp_path, config, as_open_clip(siglip), mean=[0.5] * 3, std=[0.5] * 3, resize_mode="squash")
    pictures, texts = [Image.fromarray(samples.chelsea()), Image.fromarray(samples.coffee())], ["a cat", "coffee"]
    seen, read = await encoder.embed_pictures(pictures), await encoder.embed_texts(texts)
    (tmp_path / "open_clip_model.safetensors").unlink()
    with torch.inference_mode():
        expected = siglip(**processor(text=texts, images=pictures, padding="max_length", return_tensors="pt"))
    assert (seen * l2_normalize(expected.image_embeds.numpy())).sum(1).min() > 0.999
    assert (read * l2_normalize(expected.text_embeds.numpy())).sum(1).min() > 0.999
    assert (read @ seen.T).argmax(1).tolist() == [0, 1]
    assert await encoder.scale() == pytest.approx(siglip.logit_scale.exp().item())
