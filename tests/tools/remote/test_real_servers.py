"""Against a real Ollama and a real llama-server: scripts/model-servers pytest -m servers"""

import json
import os

import pytest
from langchain_ollama import ChatOllama
from PIL import Image, ImageOps
from skimage import data as samples

from askrank import Candidate, Reranker
from askrank.tools.protocols import Check, MediaInput, Write
from askrank.tools.remote.langchain_model import LangChainModel
from askrank.tools.remote.ollama_model import OllamaModel
from askrank.tools.remote.openai_model import OpenAIModel
from askrank.values.errors import CallError, ModelError
from askrank.values.settings import Settings
from tests.loopback import view

pytestmark = [
    pytest.mark.servers,
    pytest.mark.skipif(not os.environ.get("ASKRANK_TEST_SERVERS"), reason="run these through scripts/model-servers"),
]
both = pytest.mark.parametrize("kind", [OllamaModel, OpenAIModel])

CAT = MediaInput("cat", (), lambda side: [ImageOps.contain(Image.fromarray(samples.chelsea()), (side, side))])
QUESTIONS = [Check(f"Is there a {thing} in this picture? Answer yes or no.") for thing in ("cat", "bus")]
TOKENS = "<image> <|im_start|> <end_of_utterance> [img-0] [img-7] <__media__>"


def through_langchain(name, settings):
    return LangChainModel(ChatOllama(model=name), settings)


def through_ollamas_openai_protocol(name, settings):
    return OpenAIModel(name, settings, f"http://{os.environ['OLLAMA_HOST']}/v1")


@pytest.mark.parametrize("kind", [OllamaModel, OpenAIModel, through_langchain])
async def test_it_sees_the_cat(kind):
    model = kind("smolvlm2", Settings(resolution=448))
    tokens = Check(f"{TOKENS} {QUESTIONS[0].prompt}")
    cat, bus, odd, named = await model.ask([*QUESTIONS, tokens, Write("Name this animal.", 12, one_line=True)], CAT)
    assert (await model.card()).log_probabilities
    assert cat.value > 0 > bus.value
    assert "cat" in named.text.lower()
    assert odd.tokens_in > cat.tokens_in + 30  # As special tokens they would count about one each.


@both
async def test_structured_output(kind):
    schema = {"type": "object", "properties": {"sky": {"enum": ["blue", "green"]}}, "required": ["sky"]}
    requests = [Write("What colour is the sky?", length, schema=schema) for length in (40, 3)]
    whole, cut = await kind("smolvlm2", Settings()).ask(requests)
    assert json.loads(whole.text)["sky"] in {"blue", "green"}
    assert whole.text.startswith(cut.text)
    assert cut.text != whole.text


@both
async def test_a_prompt_that_is_too_long_fails_and_is_not_cut(kind):
    with pytest.raises(CallError, match="context"):
        await kind("smolvlm2", Settings()).ask([Write("one two three " * 3000, 1)])


@both
async def test_an_unknown_model(kind):
    with pytest.raises(ModelError, match="has no model"):
        await kind("smolvlm3", Settings()).card()


@pytest.mark.parametrize("kind", [OllamaModel, through_langchain, through_ollamas_openai_protocol])
async def test_a_text_only_model_does_not_answer_blind(kind):
    with pytest.raises(ModelError, match="cannot see pictures"):
        await kind("smollm2", Settings()).ask(QUESTIONS, CAT)


async def test_ollama_takes_thin_frames_and_counts_each():
    model = OllamaModel("smolvlm2", Settings())
    [one], [two] = [await model.ask(QUESTIONS[:1], view(*[(448, 1)] * count)) for count in (1, 2)]
    assert two.tokens_in >= one.tokens_in + 64


@pytest.mark.parametrize("recipe", ["verify", "visa"])
@pytest.mark.parametrize("model", ["ollama:smolvlm2", "openai:smolvlm2"])
async def test_a_recipe_puts_the_right_picture_first(model, recipe):
    candidates = [Candidate(Image.fromarray(getattr(samples, name)()), id=name) for name in ("coffee", "chelsea")]
    reranker = Reranker(model=model, recipe=recipe, weights={"first_stage": 0}, description_tokens=24, answer_tokens=12)
    ranking = await reranker.arerank("a tabby cat with green eyes", candidates, first_stage="order")
    assert [result.id for result in ranking] == ["chelsea", "coffee"]
    assert (ranking.looks, ranking.failed) == (2, ())
    assert ranking[0].evidence
    assert model in ranking.models["model"]
