"""The first step of eval, fit and tune."""

from pathlib import Path
from typing import Any

from askrank.cli.output import name_skipped, progress
from askrank.evaluation.cases import Cases, Selection, prepare
from askrank.graph.reranker import Reranker
from askrank.library.library import Library
from askrank.runtime.loop import run_sync
from askrank.values.candidate import Skipped

_MOST_NAMED = 20


def prepared(
    annotations: Path, media: Path, reranker: Reranker, ray: str | None = None, *, quiet: bool = False, **selection: Any
) -> Cases:
    """The labelled queries with their first stage. What had to be left out is named, unless `quiet`."""
    with progress("Indexing") as advance:
        cases = run_sync(prepare(annotations, Library(media, reranker, progress=advance), Selection(**selection), ray))
    if quiet:
        return cases
    reason = f"it is not in {media}, so its queries are not scored"
    name_skipped([*cases.skipped, *(Skipped(name, reason) for name in cases.missing[:_MOST_NAMED])])
    if len(cases.missing) > _MOST_NAMED:
        name_skipped([Skipped(f"{len(cases.missing) - _MOST_NAMED} more", "they are missing too")])
    return cases
