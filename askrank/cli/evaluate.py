"""askrank eval"""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from askrank.cli import options
from askrank.values.errors import InputError

if TYPE_CHECKING:
    from askrank import Reranker
    from askrank.evaluation.cases import Cases


def evaluate(
    annotations: Path,
    media: Path,
    *,
    against: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Run again with this setting, such as prompts=DIR, and compare. Repeatable."),
    ] = None,
    split: options.Split = None,
    paragraphs: options.Paragraphs = None,
    topics: options.Topics = None,
    direction: options.Direction = "text-to-media",
    first_stage: options.Scores = None,
    sample: options.Sample = None,
    run: Annotated[Path | None, Option(metavar="FILE", help="Write the reranked order as a TREC run.")] = None,
    until: Annotated[str | None, Option(metavar="STEP", help="Stop after this step, to fill the cache.")] = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
    report: options.Report = None,
    settings: dict[str, Any],
) -> None:
    """Measure the first stage and the reranking on labelled queries."""
    from askrank import Reranker
    from askrank.cli.output import name_skipped, print_json, print_table, progress, say
    from askrank.evaluation import summary, trial
    from askrank.evaluation.runs import write_run
    from askrank.tools.loop import run_sync
    from askrank.trace.report import write_report

    rerankers = {"reranked": Reranker(**settings)}
    if against:
        rerankers[" ".join(against)] = Reranker(**settings | {"trace": None} | options.assignments(against))
    selection = {"split": split, "paragraphs": paragraphs, "topics": topics, "first_stage": first_stage}
    trials: dict[str, trial.Trial] = {}
    for name, reranker in rerankers.items():
        cases = prepared(annotations, media, reranker, direction, sample=sample, **selection)
        trials.setdefault("first stage", trial.first_stage(cases))
        with progress("Reranking") as advance, redirect_stdout(sys.stderr):
            if until:
                run_sync(trial.run_until(until, cases, reranker, advance))
                return
            trials[name] = run_sync(trial.run_trial(cases, reranker, advance, ray))

    name_skipped(dict.fromkeys(file for ranking in trials["reranked"].rankings for file in ranking.skipped))
    if as_json:
        print_json(summary.as_dict(trials))
    else:
        print_table(summary.as_table(trials))
        for line in summary.as_lines(trials):
            say(line)
    reranked, labelled = trials["reranked"], [case.labelled for case in cases.cases]
    if run:
        write_run(run, {query.id: order for query, order in zip(labelled, reranked.orders, strict=True)})
    if report:
        relevant = {query.query: query.relevant for query in labelled}
        write_report(report, reranked.rankings, summary=summary.as_table(trials), relevant=relevant)


def prepared(annotations: Path, media: Path, reranker: "Reranker", direction: str, **selection: Any) -> "Cases":
    """The labelled queries with their first stage. What had to be left out is named."""
    from askrank import Library
    from askrank.cli.output import name_skipped, progress
    from askrank.evaluation.cases import Selection, prepare
    from askrank.tools.loop import run_sync
    from askrank.values.candidate import Skipped

    start, to, end = direction.partition("-to-")
    if not to or {start, end} - {"text"} not in ({"media"}, {"image"}, {"video"}) or "text" not in (start, end):
        raise InputError(f"There is no direction {direction!r}. Choose text-to-media or media-to-text.")
    chosen = Selection(direction="text-to-media" if start == "text" else "media-to-text", **selection)
    with progress("Indexing") as advance:
        cases = run_sync(prepare(annotations, Library(media, reranker, progress=advance), chosen))
    missing = [Skipped(name, f"it is not in {media}, so its queries are not scored") for name in cases.missing]
    more = [Skipped(f"{len(missing) - 20} more", "they are missing too")] if len(missing) > 20 else []
    name_skipped([*cases.skipped, *missing[:20], *more])
    return cases
