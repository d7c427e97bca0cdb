"""askrank eval"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from askrank.cli import options


def evaluate(
    annotations: Path,
    media: Path,
    *,
    against: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Run again with this setting, such as prompts=DIR, and compare. Repeatable."),
    ] = None,
    direction: options.Direction = "text-to-media",
    run: Annotated[Path | None, Option(metavar="FILE", help="Write the reranked order as a TREC run.")] = None,
    until: Annotated[str | None, Option(metavar="STEP", help="Stop after this step, to fill the cache.")] = None,
    ray: options.Ray = None,
    as_json: options.Json = False,
    report: options.Report = None,
    selection: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    """Measure the first stage and the reranking on labelled queries."""
    from askrank import Reranker
    from askrank.cli.labelled import prepared
    from askrank.cli.output import name_skipped, print_json, print_table, progress, say
    from askrank.evaluation import summary, trial
    from askrank.evaluation.runs import RUN, write_run
    from askrank.runtime.loop import run_sync
    from askrank.trace.record import TRACE
    from askrank.trace.report import REPORT, write_report
    from askrank.values.outputs import check_outputs

    changes = options.assignments(against or [])
    traces = [(settings.get("trace"), TRACE), (changes.get("trace"), TRACE)]
    inputs = [annotations, selection.get("topics"), selection.get("first_stage"), settings.get("config")]
    check_outputs((run, RUN), (report, REPORT), *traces, inputs=inputs)
    rerankers = {"reranked": Reranker(**settings)}
    if against:
        changed: dict[str, Any] = {**settings, "trace": None, **changes}
        rerankers[" ".join(against)] = Reranker(**changed)
    trials: dict[str, trial.EvalRun] = {}
    for name, reranker in rerankers.items():
        cases = prepared(annotations, media, reranker, ray, quiet=bool(trials), direction=direction, **selection)
        trials.setdefault("first stage", trial.first_stage(cases))
        with progress("Reranking") as advance:
            if until:
                run_sync(trial.run_until(until, cases, reranker, advance, ray))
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
