"""askrank search"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from askrank.cli.options import Exclude, Json, Report
from askrank.values.errors import InputError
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
    from askrank.nodes.wording import read

    if query is not None and queries:
        raise InputError("Give a query or --queries, not both.")
    given = _lines(queries) if queries else [] if query is None else [query]
    for text in given:
        read(text)
    with progress("Indexing") as advance:
        library = Library(folder, Reranker(**settings), exclude=exclude or (), progress=advance)
        scan = library.scan()
    if not library.files:
        name_skipped(scan.skipped)
        raise InputError(f"There are no pictures or videos to search in {folder}.")

    def rankings() -> Iterator[Ranking]:
        for text in given or _typed():
            try:
                with err.status("Looking"):
                    ranking = library.search(text, n)
            except InputError as error:
                if given:
                    raise
                complain(str(error))
            else:
                yield ranking

    print_rankings(rankings(), as_json=as_json, report=report)


def _lines(file: Path) -> list[str]:
    if lines := [line.strip() for line in read_text(file).split("\n") if line.strip()]:
        return lines
    raise InputError(f"{file} holds no queries. Write one a line.")


def _typed() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("Search (Ctrl-D ends): ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            return
        if line.strip():
            yield line.strip()
