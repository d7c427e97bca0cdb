"""The state machine."""

from functools import partial
from typing import Any, TypeAlias

from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Send

from askrank.graph.recipes import Recipe
from askrank.graph.steps import as_step
from askrank.nodes.answer import answer
from askrank.nodes.context import Context
from askrank.nodes.drop_uncertain import drop_uncertain
from askrank.nodes.extract_phrases import extract_phrases
from askrank.nodes.fuse import fuse
from askrank.nodes.shortlist import shortlist
from askrank.values.state import Input, Output, State, Task, plain

Graph: TypeAlias = CompiledStateGraph[State, None, Input, Output]


def wire(recipe: Recipe, context: Context, **compile_options: Any) -> Graph:
    """shortlist → extract_phrases → write_questions → answer, per candidate → drop_uncertain → signals → fuse"""
    graph = StateGraph(State, input_schema=Input, output_schema=Output)
    first = {"shortlist": shortlist, "extract_phrases": extract_phrases, "write_questions": recipe.write_questions}
    last = {"drop_uncertain": drop_uncertain, **{node.__name__: node for node in recipe.signals}, "fuse": fuse}
    for name, node in first.items():
        graph.add_node(name, as_step(name, node, State, context))
    graph.add_node("answer", as_step("answer", partial(answer, look_at=recipe.look), Task, context))
    graph.add_sequence([(name, as_step(name, node, State, context)) for name, node in last.items()])

    graph.add_edge(START, "shortlist")
    graph.add_conditional_edges("shortlist", _after_shortlist, ["extract_phrases", "fuse"])
    graph.add_edge("extract_phrases", "write_questions")
    graph.add_conditional_edges("write_questions", _one_task_per_candidate, ["answer"])
    graph.add_edge("answer", "drop_uncertain")
    graph.add_edge("fuse", END)
    return graph.compile(name=compile_options.pop("name", "askrank"), **compile_options)


def _after_shortlist(state: State) -> str:
    return "extract_phrases" if state.plan.looks else "fuse"


def _one_task_per_candidate(state: State) -> list[Send]:
    tasks = [
        Task(
            key=str(place),
            item=item,
            reading=state.readings[state.text_of(item)],
            questions=[q for q in state.questions if q.about in (None, item.text) and q.media in (None, item.media)],
            contender=place < state.plan.contenders > 1,
            plan=state.plan,
        )
        for place, item in enumerate(state.items[: state.plan.looks])
    ]
    return [Send("answer", plain(task)) for task in tasks]
