"""A bad reply fails one call, and is never kept."""

import json
import math
from dataclasses import asdict, replace

import numpy as np
import pytest

from askrank.storage.cache import key_of
from askrank.tools.protocols import Check, Likelihood, Reply, Write
from askrank.values.errors import CallError, ModelError
from tests.fakes import ColourModel, WordScorer, fake_reranker, swatch

CHECK, LIKELIHOOD, WRITE = Check("Is it red?"), Likelihood("Describe.", "Red"), Write("Describe.", 9)
GOOD = {CHECK: Reply("Yes", 2.0), LIKELIHOOD: Reply(value=-5.0), WRITE: Reply("A red wall.")}
BAD = [
    (CHECK, Reply("Yes", math.nan)),
    (CHECK, Reply("Yes", math.inf)),
    (CHECK, Reply("Service busy")),
    (LIKELIHOOD, Reply(value=-math.inf)),
    (LIKELIHOOD, Reply(value=-1e308)),
    (LIKELIHOOD, Reply()),
    (WRITE, Reply("")),
    (WRITE, Reply("!!!!!!!!")),
    (WRITE, Reply("Error 503: The server is currently overloaded. Please try again later.")),
    (WRITE, Reply(None)),
]


class Scripted(ColourModel):
    """Returns each outcome in turn, and then good replies."""

    def __init__(self, *outcomes):
        super().__init__()
        self.outcomes = list(outcomes)

    async def ask(self, requests, view=None):
        self.asked += requests
        return self.outcomes.pop(0) if self.outcomes else [GOOD[request] for request in requests]


def context_of(model):
    return fake_reranker(model=model).context.for_step({})


@pytest.mark.parametrize(
    ("asked", "returned"),
    [*((asked, [reply]) for asked, reply in BAD), *((CHECK, odd) for odd in ([], [GOOD[CHECK]] * 2, None, ["Yes"]))],
    ids=str,
)
async def test_a_bad_reply_fails_one_call_only(asked, returned):
    context = context_of(Scripted(returned))
    with pytest.raises(CallError, match="fake:colours gave no usable reply"):
        await context.ask("model", [asked])
    assert context.calls[0].error
    assert await context.ask("model", [asked]) == [GOOD[asked]]


@pytest.mark.parametrize(("asked", "reply"), [*BAD, (CHECK, Reply("Hmm"))], ids=str)
async def test_a_bad_reply_in_the_cache_is_replaced(asked, reply):
    context = context_of(model := Scripted())
    context.cache.put(key_of("reply", "fake:colours", "1", None, asked), json.dumps(asdict(reply)).encode())
    for _ in range(2):
        assert await context.ask("model", [asked]) == [GOOD[asked]]
    assert model.asked == [asked]


async def test_text_that_came_with_an_unanswered_question_is_not_kept():
    context = context_of(Scripted([Reply("Come back later")] * 2))
    await context.ask("model", [CHECK, WRITE])
    assert await context.ask("model", [CHECK, WRITE]) == [GOOD[CHECK], GOOD[WRITE]]


async def test_words_from_the_query_are_no_service_notice():
    context = context_of(Scripted([Reply("service unavailable")]))
    [reply] = await context.ask("model", [Write("Caption: a page that says Service Unavailable", 9, one_line=True)])
    assert reply.text == "service unavailable"


async def test_numpy_numbers_are_taken():
    context = context_of(Scripted([Reply("Yes", np.float32(2), np.int64(7))]))
    for _ in range(2):
        assert await context.ask("model", [CHECK]) == [Reply("Yes", 2.0, 7)]


def test_one_nan_leaves_the_other_scores_alone():
    class Overflows(ColourModel):
        def reply(self, request, colour):
            reply = super().reply(request, colour)
            return replace(reply, value=math.nan) if colour == "green" else reply

    pictures = [swatch(colour) for colour in ("blue", "red", "green")]
    ranking = fake_reranker(model=Overflows()).rerank("red", pictures, first_stage="order", weights={"whole": 9})
    assert (ranking[0].position, [failed.id for failed in ranking.failed]) == (1, ["#2"])
    json.dumps(ranking.to_dict(), allow_nan=False)


@pytest.mark.parametrize("scores", [[1.0, math.nan], [1.0, -math.inf], [1.0], [1.0, None]], ids=str)
async def test_bad_scores_are_refused(scores):
    class Faulty(WordScorer):
        async def score(self, query, texts):
            return scores

    with pytest.raises(ModelError, match="fake:words gave no usable scores"):
        await fake_reranker(scorer=Faulty()).context.for_step({}).score("scorer", "red", ["a", "b"])
