"""askrank as a node of your graph, with a checkpointer, and a pause in which a person edits the questions."""

from typing import TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from samples import PHOTOS, reranker

from askrank import Ranking


class State(TypedDict):
    query: str
    candidates: list[str]
    ranking: dict


def gather(state: State):
    return {"candidates": PHOTOS}


builder = StateGraph(State)
builder.add_sequence([gather, ("rerank", reranker.build_graph(interrupt_after=["write_questions"]))])
builder.add_edge(START, "gather")
graph = builder.compile(checkpointer=InMemorySaver())

thread = {"configurable": {"thread_id": "1"}}
graph.invoke({"query": "a cat"}, thread)

paused = graph.get_state(thread, subgraphs=True).tasks[0].state
graph.update_state(paused.config, {"questions": [*paused.values["questions"], "Are its eyes open?"]})

best = Ranking.from_dict(graph.invoke(None, thread)["ranking"])[0]
print(best.id)
for evidence in best.evidence:
    print(f"  {evidence.question} {evidence.answer}")
