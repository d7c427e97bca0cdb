"""askrank rerank"""

from typing import Annotated, Any

from typer import Option

from askrank.cli.options import Json, Report


def rerank(
    query: str,
    files: list[str],
    *,
    n: Annotated[int | None, Option("-n", min=1, help="How many results; by default all.")] = None,
    ordered: Annotated[bool, Option("--ordered", help="The files are in a first stage's order already.")] = False,
    as_json: Json = False,
    report: Report = None,
    settings: dict[str, Any],
) -> None:
    """Rank FILES for QUERY."""
    from askrank import Reranker
    from askrank.cli.output import err, print_rankings
    from askrank.trace.record import TRACE
    from askrank.trace.report import REPORT
    from askrank.values.outputs import check_outputs

    check_outputs((report, REPORT), (settings.get("trace"), TRACE), inputs=[*files, settings.get("config")])
    with err.status("Looking"):
        ranking = Reranker(**settings).rerank(query, files, limit=n, first_stage="order" if ordered else None)
    print_rankings([ranking], as_json=as_json, report=report)
