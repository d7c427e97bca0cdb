"""Measure what the default number format costs in recall, against float32.

    python -m benchmarks.precision DATA

A close call is a query's right answer and its best wrong one, where the encoder can hardly tell them apart. Each format
ranks the two from scratch, with its own encoder. Replies are cached, so a run that was stopped goes on where it was.
"""

import asyncio
import sys
from pathlib import Path
from statistics import fmean, pstdev

from askrank import Library, Reranker
from askrank.evaluation.cases import Selection, prepare
from askrank.evaluation.metrics import paired

CLOSE_CALLS = {"flickr8k-dev": 100, "coco-dev": 150, "docci-dev": 20, "msrvtt-dev": 30}


async def close_calls(folder, count):
    """The `count` closest, each as (query, right file, wrong file)."""
    cases = await prepare(folder / "queries.jsonl", Library(folder / "media"), Selection())
    by_gap = []
    for case in cases.cases:
        right = [item for item in case.items if item.id in case.labelled.relevant]
        wrong = [item for item in case.items if item.id not in case.labelled.relevant]
        if right:
            by_gap.append((abs(right[0].score - wrong[0].score), case.labelled.query, right[0].source, wrong[0].source))
    return [call for _, *call in sorted(by_gap)[:count]]


async def lead(reranker, query, right, wrong):
    """By how much the right file's fused score beats the wrong one's."""
    ranking = await reranker.arerank(query, [right, wrong], margin=1e9, explain=0)
    totals = {result.id: sum(result.parts.values()) for result in ranking}
    return totals[right] - totals[wrong]


def report(name, exact, default):
    outcome = paired([value > 0 for value in exact], [value > 0 for value in default])
    recalls = [100 * fmean(value > 0 for value in leads) for leads in (exact, default)]
    shift = pstdev(ours - theirs for ours, theirs in zip(default, exact, strict=True))
    print(f"{name:14}{len(exact):6}{recalls[0]:9.1f}{recalls[1]:9.1f}  {shift:.2f}  {outcome}", flush=True)


async def main(data):
    rerankers = Reranker(precision="float32"), Reranker()
    pooled = [], []
    print(f"{'':14}{'calls':>6}{'float32':>9}{'default':>9}  the leads' standard shift, and the paired test")
    for name, count in CLOSE_CALLS.items():
        calls = await close_calls(data / name, count)
        leads = [[await lead(reranker, *call) for call in calls] for reranker in rerankers]
        report(name, *leads)
        for so_far, new in zip(pooled, leads, strict=True):
            so_far += new
    report("all", *pooled)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
