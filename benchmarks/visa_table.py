"""R@1 and cost of `verify` and of `visa` with its ablations, on evenly spaced queries against a whole gallery.

    python -m benchmarks.visa_table ANNOTATIONS MEDIA [--sample 60] [--rows verify visa ...] [--ollama NAME]

"As shipped" uses the default weights. "Fitted" is cross-validated on these queries, with the weights of a fit to all.
Seconds are given only for a row whose replies were not in the cache; descriptions are made first, and timed apart.
"""

import argparse
import asyncio
import time
from pathlib import Path
from statistics import fmean

from askrank import Library, Reranker
from askrank.evaluation.calibration import calibrate
from askrank.evaluation.cases import Selection, prepare
from askrank.evaluation.trial import first_stage, run_trial
from askrank.library.work import describe, map_here
from askrank.media.stamps import read_stamp

ROWS = {
    "verify": {},
    "visa": {"recipe": "visa"},
    "visa, min-max": {"recipe": "visa", "fusion": "minmax"},
    "no description": {"recipe": "visa", "without": ["description"]},
    "no answers": {"recipe": "visa", "without": ["answers"]},
    "no key phrases": {"recipe": "visa", "without": ["phrases"]},
    "one question": {"recipe": "visa", "questions": 1},
    "k = 5": {"recipe": "visa", "k": 5},
}


async def main(args):
    cases = await prepare(args.annotations, Library(args.media), Selection(sample=args.sample))
    rows = {name: ROWS[name] for name in args.rows}
    if args.ollama:
        rows["verify through Ollama"] = {"model": f"ollama:{args.ollama}"}
    before = first_stage(cases)
    print(f"{len(cases.cases)} queries; the first stage's R@1 is {100 * before.metrics.recall_1:.1f}")
    print("| Row | As shipped | Won, lost | Fitted | Weights | Looks | Tokens written | Seconds |")
    described = False
    for name, settings in rows.items():
        reranker = Reranker(**settings)
        if settings.get("recipe") == "visa" and not described:
            items, started = {item.id: item for case in cases.cases for item in case.items[:20]}, time.perf_counter()
            stamped = [(item, read_stamp(item.source)) for item in items.values()]
            described = [outcome async for outcome in map_here(reranker, describe, stamped)]
            print(f"({len(items)} descriptions, {(time.perf_counter() - started) / len(items):.2f} s each)")
        trial = await run_trial(cases, reranker)
        calls = [call for k in trial.rankings for step in k.steps for call in step.calls if call.kind != "score"]
        fresh = fmean(not call.cached for call in calls) > 0.5
        fitted = ["", ""]
        if "fusion" not in settings and len(cases.cases) >= 20:
            [fit] = await calibrate(cases.cases, reranker, looks=3)
            weights = ", ".join(f"{signal} {weight:.2f}" for signal, weight in fit.weights.fusion.items())
            fitted = [f"{100 * fmean(fit.validation.hits):.1f}", weights]
        test, count = trial.against(before), len(cases.cases)
        cells = [name, f"{100 * trial.metrics.recall_1:.1f}", f"{test.won}, {test.lost}", *fitted]
        cells += [f"{fmean(k.looks for k in trial.rankings):.1f}", f"{sum(c.tokens_out for c in calls) / count:.0f}"]
        print("|", " | ".join([*cells, f"{trial.seconds / count:.1f}" if fresh else ""]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("annotations", type=Path)
    parser.add_argument("media", type=Path)
    parser.add_argument("--sample", type=int, default=60)
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=list(ROWS))
    parser.add_argument("--ollama", metavar="NAME", help="add a row for this Ollama model")
    asyncio.run(main(parser.parse_args()))
