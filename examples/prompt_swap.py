"""Swap one prompt for one call. Reranker(prompts=...) takes the same, or a folder, for every call."""

from samples import PHOTOS, reranker

for prompts in (None, {"check_query": "Is {query} the main subject of this {media}? Answer yes or no."}):
    best = reranker.rerank("a cat", PHOTOS, prompts=prompts)[0]
    print(best.id, best.evidence[0].question, best.evidence[0].answer)
