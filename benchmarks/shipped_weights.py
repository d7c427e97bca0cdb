"""Fit the weights of the default recipe, and measure them by cross-validation through the whole graph.

    python -m benchmarks.shipped_weights DATA --out askrank/storage/weights.json [--encoder NAME] [--only long short]

Each query is ranked with weights that were fitted without its fold. Replies are cached, so a second run is quick.
"""

import argparse
import asyncio
import zlib
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from askrank import Reranker
from askrank.evaluation.calibration import calibrate
from askrank.evaluation.fitting import FOLDS
from askrank.evaluation.metrics import paired
from askrank.evaluation.trial import rank_all
from askrank.runtime.allocator import keep_freed_memory
from askrank.storage.weights import save_weights
from askrank.values.settings import DEFAULT_ENCODER
from benchmarks.development_sets import absent_subjects, development_sets, without_its_answers

FITS = {  # the type of query that each is filed under, the most looks while fitting, and the budget for the first round
    "long": ("long", 6, 2.7),
    "clips": ("sentence", 8, 4.5),
    "captions": ("sentence", 6, 3.0),
    "conditions": ("conditions", 8, 6.0),
    "objects": ("object", 4, 2.5),
    "short": ("short", 4, 3.0),
    "short-clips": ("short", 4, 3.0),
}


def fold_of(case):
    return zlib.crc32(min(case.labelled.relevant).encode()) % FOLDS


async def cross_validated(cases, calibration, reranker, scratch):
    """A ranking for each case, by the weights of its fold."""
    rankings = {}
    for fold, params in calibration.by_fold.items():
        path = scratch / f"{calibration.setup.media}-{calibration.setup.query}-{fold}.json"
        save_weights(path, {calibration.setup: params})
        own = [case for case in cases if fold_of(case) == fold]
        rankings |= zip(map(id, own), await rank_all(own, reranker, {"weights": path}, None), strict=True)
    return [rankings[id(case)] for case in cases]


def report(name, cases, rankings):
    before = [case.order[0] in case.labelled.relevant for case in cases]
    after = [ranking[0].id in case.labelled.relevant for case, ranking in zip(cases, rankings, strict=True)]
    confirmed = [bool(ranking[0].match) for ranking, hit in zip(rankings, after, strict=True) if hit]
    print(
        f"  {name}: {len(cases)} queries, R@1 {100 * fmean(before):.1f} -> {100 * fmean(after):.1f} "
        f"({paired(before, after)}), {fmean(ranking.looks for ranking in rankings):.2f} looks, "
        f"{100 * fmean(confirmed):.1f}% of right leaders confirmed",
        flush=True,
    )


async def main(arguments, scratch):
    reranker = Reranker(encoder=arguments.encoder, cache_gigabytes=20)
    for fit, sets in (await development_sets(arguments.data, reranker, arguments.only)).items():
        query_type, most_looks, budget = FITS[fit]
        every_case = [case for cases in sets.values() for case in cases]
        # A caption often leaves out what is there, so a subject's other files are no proof of its absence.
        absent = []
        for name, cases in sets.items():
            is_from_captions = name.endswith(("subjects", "keywords"))
            absent += (
                await absent_subjects(arguments.data, reranker, name.split()[0], len(cases))
                if is_from_captions
                else cases
            )
        calibrations = await calibrate(every_case, reranker, budget, most_looks=most_looks, absent=absent)
        calibration = max(calibrations, key=lambda one: len(one.samples))
        # The weights for other systems' scores come from the default encoder's queries alone.
        is_shipped = {arguments.encoder, *(("scores", "order") if arguments.encoder == DEFAULT_ENCODER else ())}
        fits = {key: params for key, params in calibration.fits.items() if key.query == query_type}
        save_weights(arguments.out, {key: params for key, params in fits.items() if key.first_stage in is_shipped})
        print(f"{fit}: {calibration.weights}", flush=True)
        if arguments.fit_only:
            continue

        for name, cases in sets.items():
            report(name, cases, await cross_validated(cases, calibration, reranker, scratch))
        if fit == "objects":
            absent = [without_its_answers(case) for case in sets["coco-dev objects"]]
            refused = [not ranking.found for ranking in await cross_validated(absent, calibration, reranker, scratch)]
            print(f"  {100 * fmean(refused):.1f}% of coco-dev's objects are refused once their photos are taken away")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--only", nargs="+", choices=FITS, default=list(FITS))
    parser.add_argument("--fit-only", action="store_true")
    keep_freed_memory()
    with TemporaryDirectory() as folder:
        asyncio.run(main(parser.parse_args(), Path(folder)))
