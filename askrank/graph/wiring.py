"""The state machine."""

from functools import partial
from typing import Any, TypeAlias

from langchain_core.runnables import Runnable
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Send

from askrank.graph.options import checked_options
from askrank.graph.recipes import Node, Recipe
from askrank.graph.steps import as_step
from askrank.inference.context import Context
from askrank.nodes.answer import answer
from askrank.nodes.drop_uncertain import drop_uncertain
from askrank.nodes.explain import explain
from askrank.nodes.extract_phrases import extract_phrases
from askrank.nodes.fuse import fuse
from askrank.nodes.shortlist import shortlist
from askrank.values.state import Input, Output, State, Task, Update, plain

Graph: TypeAlias = CompiledStateGraph[State, None, Input, Output]


def wire(recipe: Recipe, context: Context, **compile_options: Any) -> Graph:
    """shortlist → extract_phrases → write_questions → answer, per candidate → drop_uncertain → signals → fuse

    `explain` comes before `fuse` if some contenders were not asked about the key phrases.
    """

    def step(node: Node, name: str = "") -> tuple[str, Runnable[Any, Update]]:
        return name or node.__name__, as_step(name or node.__name__, node, State, context)

    def asked_for(state: State) -> dict[str, Any]:
        return checked_options(state.options, recipe, context)

    graph = StateGraph(State, input_schema=Input, output_schema=Output)
    graph.add_node("shortlist", as_step("shortlist", shortlist, State, context, asked_for))
    graph.add_sequence([step(extract_phrases), step(recipe.write_questions, "write_questions")])
    graph.add_node("answer", as_step("answer", partial(answer, look_at=recipe.look), Task, context))
    scoring = [step(node) for node in (drop_uncertain, *recipe.signals)]
    graph.add_sequence(scoring)
    graph.add_sequence([step(explain), step(fuse)])

    graph.add_edge(START, "shortlist")
    graph.add_conditional_edges("shortlist", _after_shortlist, ["extract_phrases", "fuse"])
    graph.add_conditional_edges("write_questions", _one_task_per_candidate, ["answer"])
    graph.add_edge("answer", "drop_uncertain")
    graph.add_conditional_edges(scoring[-1][0], _after_signals, ["explain", "fuse"])
    graph.add_edge("fuse", END)
    return graph.compile(name=compile_options.pop("name", "askrank"), **compile_options)


def _after_shortlist(state: State) -> str:
    return "extract_phrases" if state.plan.looks else "fuse"


def _one_task_per_candidate(state: State) -> list[Send]:
    return [Send("answer", plain(state.task(index))) for index in range(state.plan.looks)]


def _after_signals(state: State) -> str:
    held_back = state.plan.detailed < state.plan.looks and any(question.phrase for question in state.questions)
    return "explain" if held_back else "fuse"
