"""Each dependency's private names that askrank uses. hf/test_int8.py pins torch's oneDNN operators."""

import sys

import FlagEmbedding
import httpx
import ollama
import pytest
import torch
import transformers

from askrank.tools.flag.internals import hide_progress_bars
from askrank.tools.hf.internals import set_attention
from askrank.tools.remote import ollama_internals
from tests import tiny


def test_transformers_takes_an_attention_function_for_the_decoder_alone():
    layers = []

    def attend(module, query, *_, **__):
        layers.append(module.layer_idx)
        return query.transpose(1, 2), None

    transformers.AttentionInterface.register("recording", attend)
    network = transformers.AutoModelForImageTextToText.from_config(tiny.parts("smolvlm")[1])
    set_attention(network.get_decoder(), "recording")
    network.model.vision_model(torch.zeros(1, 3, 32, 32))
    network.get_decoder()(torch.tensor([[5, 6]]))
    assert layers == [0, 1, 2]


async def test_ollama_sends_any_field_and_no_key(monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", "secret")
    sent = []

    def reply(request):
        sent.append(request)
        return httpx.Response(200, json={"status": "fine"})

    client = ollama.AsyncClient("http://127.0.0.1", transport=httpx.MockTransport(reply))
    ollama_internals.drop_api_key(client)
    parsed = await ollama_internals.request(client, ollama.StatusResponse, "POST", "/", json={"truncate": False})
    assert parsed.status == "fine"
    assert b"truncate" in sent[0].content
    assert "authorization" not in sent[0].headers


@pytest.mark.parametrize("name", ["FlagReranker", "FlagLLMReranker", "FlagModel", "FlagLLMModel"])
def test_flag_embedding_draws_its_bars_through_its_modules_own_names(name, capfd):
    model_class = getattr(FlagEmbedding, name)
    module = sys.modules[model_class.__module__]
    assert vars(module).keys() & {"tqdm", "trange"}
    hide_progress_bars(model_class)
    assert list(module.tqdm(module.trange(2, desc="a"), desc="b")) == [0, 1]
    assert not capfd.readouterr().err
