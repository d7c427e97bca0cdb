"""The compiled graph inside other people's graphs, checkpointers and tracers."""

import json
import signal
import subprocess
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TypedDict

import pytest
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, StateGraph

from askrank import Ranking
from askrank.agents import AskRankRetriever, build_graph, search_tool
from askrank.values.errors import InputError
from askrank.values.state import Question
from tests.fakes import ColourModel, fake_reranker, swatches

ROOT = Path(__file__).parents[2]
THREAD = {"configurable": {"thread_id": "1"}}


class Host(TypedDict, total=False):
    query: str
    candidates: list[str]
    ranking: dict
    notes: str
    best: str


def hosting(graph, **options):
    builder = StateGraph(Host)
    builder.add_sequence([("rerank", graph), ("pick", lambda state: {"best": state["ranking"]["results"][0]["id"]})])
    return builder.add_edge(START, "rerank").compile(**options)


def untimed(output):
    return replace(Ranking.from_dict(output["ranking"]), seconds=0)


@pytest.fixture
def files(tmp_path):
    return swatches(tmp_path / "photos", ["red", "green", "blue"])


@pytest.fixture
def saver(tmp_path, caplog):
    with SqliteSaver.from_conn_string(str(tmp_path / "checkpoints.sqlite")) as saver:
        yield saver
    assert not [record.message for record in caplog.get_records("call") if "langgraph" in record.name]


async def test_it_is_a_node_that_shares_only_its_input_and_output(files):
    host = hosting(build_graph(fake_reranker()))
    given = {"query": "a blue wall", "candidates": files, "notes": "the host's own"}
    for state in (host.invoke(given), await host.ainvoke(given)):
        assert state == given | {"best": files[2], "ranking": state["ranking"]}
        assert Ranking.from_dict(json.loads(json.dumps(state["ranking"])))[0].match


async def test_it_runs_under_a_hosts_async_checkpointer(files, tmp_path):
    async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "checkpoints.sqlite")) as saver:
        host = hosting(fake_reranker().build_graph(), checkpointer=saver)
        assert (await host.ainvoke({"query": "a blue wall", "candidates": files}, THREAD))["best"] == files[2]
        assert (await host.ainvoke({"query": "a red wall"}, THREAD))["best"] == files[0]


def test_a_reused_thread_starts_afresh(files, saver):
    reranker = fake_reranker()
    graph = reranker.build_graph(checkpointer=saver)
    options = {"limit": 1, "explain": 3, "prompts": {"check_query": "Old: {query}?"}}
    first = graph.invoke({"query": "blue", "candidates": files, "first_stage": "order", "options": options}, THREAD)
    assert first["ranking"]["results"][0]["evidence"][0]["question"] == "Old: blue?"
    second = {"query": "a red wall", "candidates": files[:2]}
    assert untimed(graph.invoke(second, THREAD)) == untimed(reranker.build_graph().invoke(second))


def test_a_thread_starts_afresh_after_a_run_that_failed_at_once(files, saver):
    reranker = fake_reranker()
    graph = reranker.build_graph(checkpointer=saver)
    with pytest.raises(InputError, match="empty"):
        graph.invoke({"query": " ", "candidates": files, "first_stage": "order", "options": {"limit": 1}}, THREAD)
    second = {"query": "a blue wall", "candidates": files}
    assert untimed(graph.invoke(second, THREAD)) == untimed(reranker.build_graph().invoke(second))


KILLED = """
import asyncio, os, signal, sqlite3, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from tests.fakes import ColourModel, colour_of, fake_reranker

class Dying(ColourModel):
    async def ask(self, requests, view=None):
        if view and colour_of(view.read(32)[0]) == "blue":
            saved = "SELECT count(*) FROM writes WHERE channel = 'looks' AND instr(value, 'evidence')"
            while sqlite3.connect(sys.argv[1]).execute(saved).fetchone()[0] < 2:
                await asyncio.sleep(0.02)
            os.kill(os.getpid(), signal.SIGKILL)
        return await super().ask(requests, view)

with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    graph = fake_reranker(model=Dying(), cache_gigabytes=0).build_graph(checkpointer=saver)
    given = {"query": "a blue wall", "candidates": sys.argv[2:], "first_stage": "order"}
    graph.invoke(given, {"configurable": {"thread_id": "1"}, "max_concurrency": 8})
"""


def test_a_killed_run_resumes_without_asking_again(files, saver, tmp_path):
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, tmp_path / "checkpoints.sqlite", *files], cwd=ROOT, timeout=120, check=False
    )
    assert killed.returncode == -signal.SIGKILL
    model = ColourModel()
    resumed = fake_reranker(model=model, cache_gigabytes=0).build_graph(checkpointer=saver).invoke(None, THREAD)
    assert {colour for _, colour in model.asked} == {"blue"}
    given = {"query": "a blue wall", "candidates": files, "first_stage": "order"}
    assert untimed(resumed) == untimed(fake_reranker().build_graph().invoke(given))


@pytest.mark.parametrize("edited", [Question("Is it green?"), {"text": "Is it green?"}, "Is it green?"])
@pytest.mark.parametrize("hosted", [False, True])
def test_a_person_edits_the_questions(files, saver, edited, hosted):
    model = ColourModel()
    graph = fake_reranker(model=model).build_graph(
        interrupt_after=["write_questions"], checkpointer=None if hosted else saver
    )
    graph = hosting(graph, checkpointer=saver) if hosted else graph
    graph.invoke({"query": "a green wall", "candidates": files}, THREAD)
    paused = graph.get_state(THREAD, subgraphs=True)
    paused = paused.tasks[0].state if hosted else paused
    assert "a green wall" in paused.values["questions"][0]["text"]
    assert not any(colour for _, colour in model.asked)

    graph.update_state(paused.config, {"questions": [edited]})
    best = Ranking.from_dict(graph.invoke(None, THREAD)["ranking"])[0]
    assert [(evidence.question, evidence.answer) for evidence in best.evidence] == [("Is it green?", "yes")]
    assert best.match
    assert not any("Does this" in request.prompt for request, colour in model.asked if colour)


def test_an_edit_may_ask_an_open_question_and_a_bad_edit_is_refused(files, saver):
    graph = fake_reranker().build_graph(interrupt_after=["write_questions"], checkpointer=saver)
    graph.invoke({"query": "a green wall", "candidates": files}, THREAD)
    for bad in ("Is it green?", [{"question": "Is it green?"}], [" "]):
        with pytest.raises(InputError, match="question"):
            graph.update_state(THREAD, {"questions": bad})
    graph.update_state(THREAD, {"questions": ["What colour is it?"]})
    assert graph.invoke(None, THREAD)["ranking"]["results"][0]["evidence"][0]["answer"] == "It is green."


def paths_to_models(run, above=()):
    if run.run_type == "llm":
        yield (*above, run.name)
    for child in run.child_runs:
        yield from paths_to_models(child, (*above, run.name))


@pytest.mark.parametrize("sync", [True, False])
@pytest.mark.parametrize("through", ["graph", "tool", "retriever"])
async def test_model_calls_are_child_runs(files, through, sync):
    model, folder, tracer = ColourModel(), Path(files[0]).parent, RunCollectorCallbackHandler()
    reranker = fake_reranker(model=model)
    runnable, given = {
        "graph": (hosting(reranker.build_graph()), {"query": "a blue wall", "candidates": files}),
        "tool": (search_tool(folder, reranker), {"query": "a blue wall"}),
        "retriever": (AskRankRetriever(folder, reranker), "a blue wall"),
    }[through]
    config = {"callbacks": [tracer]}
    runnable.invoke(given, config) if sync else await runnable.ainvoke(given, config)
    [root] = tracer.traced_runs
    paths = list(paths_to_models(root))
    assert len(paths) == len(model.asked)
    assert ("answer", "fake:colours") in {path[-2:] for path in paths}


def test_langgraph_json_names_the_graph():
    module, name = json.loads((ROOT / "langgraph.json").read_text())["graphs"]["askrank"].split(":")
    graph = getattr(import_module(module), name)
    assert set(graph.get_input_jsonschema()["required"]) == {"query", "candidates"}
    assert list(graph.get_output_jsonschema()["properties"]) == ["ranking"]


@pytest.mark.parametrize("recipe", ["verify", "visa"])
async def test_a_hosts_limit_on_steps_does_not_count_askranks(tmp_path, recipe):
    async def rerank(state):
        ranking = await fake_reranker(recipe=recipe).arerank(state["query"], state["candidates"], first_stage="order")
        return {"ranking": ranking.to_dict()}

    host = StateGraph(Host).add_node(rerank).add_edge(START, "rerank").compile()
    output = await host.ainvoke({"query": "red", "candidates": swatches(tmp_path)}, {"recursion_limit": 2})
    assert output["ranking"]["found"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"limit": -1}, "number of results"), ({"without": ["text"]}, "no part"), ({"prompts": {"x": "y"}}, "template")],
)
async def test_the_graph_refuses_the_options_that_rerank_does(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        await build_graph(fake_reranker()).ainvoke(
            {"query": "red", "candidates": swatches(tmp_path), "options": options}
        )
