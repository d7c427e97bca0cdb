"""askrank search"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from askrank.cli.options import Exclude, Json, Report
from askrank.cli.prompt_line import typed_queries
from askrank.values.errors import AskRankError, InputError
from askrank.values.text import read_text


def search(
    folder: Path,
    query: Annotated[str | None, Argument(help="Without one, it asks for one after another.")] = None,
    *,
    queries: Annotated[Path | None, Option(metavar="FILE", help="One query a line.")] = None,
    n: Annotated[int, Option("-n", min=1, help="How many results.")] = 10,
    exclude: Exclude = None,
    as_json: Json = False,
    report: Report = None,
    settings: dict[str, Any],
) -> None:
    """Index what is new in FOLDER, then search it."""
    from askrank import Library, Ranking, Reranker
    from askrank.cli.output import complain, err, name_skipped, print_rankings, progress
    from askrank.trace.record import TRACE
    from askrank.trace.report import REPORT
    from askrank.values.outputs import check_outputs

    if query is not None and queries:
        raise InputError("Give a query or --queries, not both.")
    check_outputs((report, REPORT), (settings.get("trace"), TRACE), inputs=[queries, settings.get("config")])
    given = _checked_queries(query, queries)
    with progress("Indexing") as advance:
        library = Library(folder, Reranker(**settings), exclude=exclude or (), progress=advance)
        scan = library.scan()
    if not library.files:
        name_skipped(scan.skipped)
        raise InputError(f"There are no pictures or videos to search in {folder}.")

    def ranked(text: str) -> Ranking:
        with err.status("Looking"):
            return library.search(text, n)

    def ranked_as_typed() -> Iterator[Ranking]:
        asked = failed = 0
        for text in typed_queries():
            asked += 1
            try:
                yield ranked(text)
            except AskRankError as error:
                complain(str(error))
                failed += 1
        if asked and failed == asked:
            raise Exit(1)

    print_rankings(map(ranked, given) if given else ranked_as_typed(), as_json=as_json, report=report)


def _checked_queries(query: str | None, file: Path | None) -> list[str]:
    """The one query, or the file's. A bad one is refused before any model loads."""
    from askrank.query.parsing import parse

    if query is not None:
        parse(query)
        return [query]
    if file is None:
        return []
    queries = []
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if not line.strip():
            continue
        try:
            parse(line.strip())
        except InputError as error:
            raise InputError(f"{file}, line {number}: {error}") from None
        queries.append(line.strip())
    if not queries:
        raise InputError(f"{file} holds no queries. Write one a line.")
    return queries
