"""Tiny models with random weights and real processors, made on the spot: `save("qwen2_vl", folder)`.

The weights are large, so that a wrong position or mask changes the logits.
"""

import gc
import json
import weakref
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image
from tokenizers.pre_tokenizers import ByteLevel

LISTED = ("smolvlm", "qwen2_vl", "qwen2_5_vl", "qwen3_vl", "llava")
TEXT_ONLY = ("llama", "qwen2", "qwen3")
UNLISTED = ("llava_next", "gemma3")
UNLISTED_TEXT_ONLY = ("mistral",)

_ANSWERS = ["yes", "no", "Yes", "No"]
_WORDS = (
    "a the is in on of or and this does show picture video one sentence dog cat man woman red green blue ball beach "
    "runs sits what where with near two small question answer key phrases caption"
)
_TEXT = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "tie_word_embeddings": False,
}
_VISION = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "image_size": 32,
    "patch_size": 8,
}
_ROPE = {"rope_type": "default", "rope_theta": 100.0}
_QWEN_MARKS = {
    "image_token_id": "<|image_pad|>",
    "video_token_id": "<|video_pad|>",
    "vision_start_token_id": "<|vision_start|>",
    "vision_end_token_id": "<|vision_end|>",
}


def save(architecture, folder):
    """Write the model and its processor to `folder`, and return its path as a string."""
    processor, config = parts(architecture)
    tokenizer = getattr(processor, "tokenizer", processor)
    loader = transformers.AutoModelForCausalLM if tokenizer is processor else transformers.AutoModelForImageTextToText
    with torch.random.fork_rng([]), torch.no_grad():
        torch.manual_seed(0)
        network = loader.from_config(config)
        _randomise(network, tokenizer)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(Path(folder))


def parts(architecture):
    """The processor, or for a text-only model the tokenizer, and the configuration."""
    makers = {"smolvlm": _smolvlm, "llava": _llava, "llava_next": _llava, "gemma3": _gemma3}
    return makers.get(architecture, _qwen_vl if architecture in LISTED else _text_only)(architecture)


def picture(seed, size=(96, 64)):
    """Smooth blotches of colour."""
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (4, 6, 3), dtype=np.uint8)).resize(size)


def describe_pooling(folder, mode):
    """Add the files that make a sentence-transformers embedder of the model in `folder`."""
    modules = [
        {"idx": index, "name": str(index), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for index, (path, kind) in enumerate([("", "Transformer"), ("1_Pooling", "Pooling")])
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir()
    keys = {"cls": "cls_token", "mean": "mean_tokens", "lasttoken": "lasttoken"}
    config = {f"pooling_mode_{key}": name == mode for name, key in keys.items()}
    (folder / "1_Pooling/config.json").write_text(json.dumps(config | {"word_embedding_dimension": 16}))


async def check_warm_and_close(back_end, use):
    """After `warm`, `use()` builds no layer. After `close`, none is left, and `use()` gives the same again."""
    built = weakref.WeakSet()
    with torch.nn.modules.module.register_module_module_registration_hook(
        lambda _, __, layer: None if layer is None else built.add(layer)
    ):
        await back_end.close()
        await back_end.warm()
        gc.collect()
        warmed = weakref.WeakSet(built)
        expected = await use()
        assert warmed
        assert built == warmed
        await back_end.close()
        assert not built
    np.testing.assert_equal(await use(), expected)


def _randomise(network, tokenizer):
    for name, weight in network.named_parameters():
        if weight.dim() > 1:
            weight.normal_(0, (1.5 if "q_proj" in name else 1) * weight[0].numel() ** -0.5)
        elif name.endswith("bias"):
            weight.normal_(0, 0.1)
    # The first channel stays constant, and acts as the head's bias: for yes and no, and against unprintable tokens.
    network.get_input_embeddings().weight.normal_()[:, 0] = 2
    for layer in network.get_decoder().layers:
        layer.self_attn.o_proj.weight[0] = layer.mlp.down_proj.weight[0] = 0
    for token, row in enumerate(network.get_output_embeddings().weight):
        text = tokenizer.decode(token, skip_special_tokens=True)
        row[0] = 1 if text.strip() in _ANSWERS else 0 if text and text.isascii() and text.isprintable() else -4


def _vocabulary(alphabet, space, line):
    words = [*(space + word for word in [*_ANSWERS, *_WORDS.split()]), *_ANSWERS, line * 2]
    merges = list(dict.fromkeys((word[:end], word[end]) for word in words for end in range(1, len(word))))
    tokens = dict.fromkeys([*alphabet, *(start + end for start, end in merges)])
    return {"vocab": {token: number for number, token in enumerate(tokens)}, "merges": merges}


def _byte_tokenizer(marks, **options):
    tokenizer = transformers.Qwen2Tokenizer(**_vocabulary(sorted(ByteLevel.alphabet()), "Ġ", "Ċ"), **options)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|im_start|>", *marks]})
    return tokenizer


def _piece_tokenizer(**marks):
    """As sentencepiece does it: an opening token, and a space before the first word."""
    alphabet = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *map(chr, range(33, 127))]
    vocabulary = _vocabulary([*alphabet, "▁", "\n"], "▁", "\n")
    return transformers.LlamaTokenizer(**vocabulary, add_bos_token=True, pad_token="<unk>", extra_special_tokens=marks)


def _template(opening, closing, reply, image="", video=""):
    """For a conversation of user turns."""
    return (
        "{% for turn in messages %}" + opening + "{% if turn.content is string %}{{ turn.content }}{% else %}"
        "{% for part in turn.content %}{{ " + repr({"image": image, "video": video}) + ".get(part.type, part.text) }}"
        "{% endfor %}{% endif %}" + closing + "{% endfor %}{% if add_generation_prompt %}" + reply + "{% endif %}"
    )


def _qwen_template(thought="", **media):
    return _template("<|im_start|>user\n", "<|im_end|>\n", "<|im_start|>assistant\n" + thought, **media)


def _text(tokenizer, **options):
    ids = {name: getattr(tokenizer, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    return _TEXT | ids | {"vocab_size": len(tokenizer), "rope_parameters": dict(_ROPE)} | options


def _text_only(architecture):
    if architecture in ("llama", "mistral"):
        tokenizer = _piece_tokenizer()
        tokenizer.chat_template = _template("{{ bos_token }}[INST] ", " [/INST]", "")
    else:
        tokenizer = _byte_tokenizer([], eos_token="<|im_end|>")
        thought = "{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
        tokenizer.add_tokens(["<think>", "</think>"])
        tokenizer.chat_template = _qwen_template(thought if architecture == "qwen3" else "")
    window = {"sliding_window": 8} if architecture == "mistral" else {}
    return tokenizer, transformers.AutoConfig.for_model(architecture, **_text(tokenizer, head_dim=16, **window))


def _smolvlm(_):
    tiles = [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)]
    marks = ["<fake_token_around_image>", "<image>", "<global-img>", *tiles]
    tokenizer = _byte_tokenizer(marks, bos_token="<|im_start|>", eos_token="<end_of_utterance>")
    sizes = {"size": {"longest_edge": 128}, "max_image_size": {"longest_edge": 32}}
    processor = transformers.SmolVLMProcessor(
        transformers.SmolVLMImageProcessor(**sizes),
        tokenizer,
        transformers.SmolVLMVideoProcessor(**sizes),
        image_seq_len=4,
        chat_template=_template("<|im_start|>User:", "<end_of_utterance>\n", "Assistant:", "<image>", "<video>"),
    )
    text = _text(tokenizer, model_type="llama")
    return processor, transformers.SmolVLMConfig(
        text_config=text, vision_config=dict(_VISION), image_token_id=processor.image_token_id
    )


def _qwen_vl(architecture):
    tokenizer = _byte_tokenizer(_QWEN_MARKS.values(), eos_token="<|im_end|>")
    third = architecture == "qwen3_vl"
    kind, vision = {
        "qwen2_vl": ("Qwen2VL", {"embed_dim": 32, "hidden_size": 64}),
        "qwen2_5_vl": ("Qwen2_5_VL", {"window_size": 56, "fullatt_block_indexes": [1]}),
        "qwen3_vl": ("Qwen3VL", {"num_position_embeddings": 16, "deepstack_visual_indexes": [0, 1]}),
    }[architecture]
    if architecture != "qwen2_vl":
        vision |= {"hidden_size": 32, "intermediate_size": 64, "out_hidden_size": 64}
    patch = {"patch_size": 16 if third else 14}
    processor = getattr(transformers, f"{kind}Processor")(
        transformers.Qwen2VLImageProcessor(**patch, size={"shortest_edge": 1024, "longest_edge": 200_000}),
        tokenizer,
        (transformers.Qwen3VLVideoProcessor if third else transformers.Qwen2VLVideoProcessor)(
            **patch, size={"shortest_edge": 1024, "longest_edge": 200_000}
        ),
        chat_template=_qwen_template(
            **{media: f"<|vision_start|><|{media}_pad|><|vision_end|>" for media in ("image", "video")}
        ),
    )
    text = _text(tokenizer, rope_parameters=_ROPE | {"mrope_section": [4, 2, 2]}, **{"head_dim": 16} if third else {})
    return processor, getattr(transformers, f"{kind}Config")(
        text_config=text,
        vision_config=vision | patch | {"depth": 2, "num_heads": 2},
        **{name: tokenizer.convert_tokens_to_ids(mark) for name, mark in _QWEN_MARKS.items()},
    )


def _llava(architecture):
    tokenizer = _piece_tokenizer(image_token="<image>")
    tiled = architecture == "llava_next"
    grid = {"image_grid_pinpoints": [[32, 64], [64, 32]]} if tiled else {}
    pixels = transformers.LlavaNextImageProcessor if tiled else transformers.CLIPImageProcessor
    processor = (transformers.LlavaNextProcessor if tiled else transformers.LlavaProcessor)(
        pixels(size={"shortest_edge": 32}, crop_size={"height": 32, "width": 32}, **grid),
        tokenizer,
        patch_size=8,
        vision_feature_select_strategy="default",
        num_additional_image_tokens=1,
        chat_template=_template("USER: ", " ", "ASSISTANT:", "<image>\n"),
    )
    return processor, transformers.AutoConfig.for_model(
        architecture,
        text_config=_text(tokenizer, model_type="llama"),
        vision_config=_VISION | {"model_type": "clip_vision_model"},
        image_token_index=tokenizer.image_token_id,
        **grid,
    )


def _gemma3(_):
    marks = {"boi_token": "<start_of_image>", "eoi_token": "<end_of_image>", "image_token": "<image_soft_token>"}
    tokenizer = _piece_tokenizer(**marks)
    processor = transformers.Gemma3Processor(
        transformers.Gemma3ImageProcessor(size={"height": 32, "width": 32}),
        tokenizer,
        chat_template=_template("{{ bos_token }}user\n", "</s>\n", "model\n", "<start_of_image>"),
        image_seq_length=4,
    )
    layers = ["sliding_attention", "sliding_attention", "full_attention"]
    return processor, transformers.Gemma3Config(
        text_config=_text(tokenizer, head_dim=16, sliding_window=8, layer_types=layers, rope_parameters=None),
        vision_config=dict(_VISION),
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
        **{f"{name}_index": tokenizer.convert_tokens_to_ids(mark) for name, mark in marks.items()},
    )
