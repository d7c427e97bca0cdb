"""askrank index"""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from askrank.cli.options import Exclude, Json, Ray


def index(
    folder: Path,
    *,
    describe: Annotated[bool, Option("--describe", help="Also describe each item, for the visa recipe.")] = False,
    exclude: Exclude = None,
    ray: Ray = None,
    as_json: Json = False,
    settings: dict[str, Any],
) -> None:
    """Index what is new in FOLDER."""
    from askrank import Library, Reranker
    from askrank.cli.output import name_skipped, print_json, progress, say

    with progress("Indexing") as advance:
        library = Library(folder, Reranker(**settings), exclude=exclude or (), progress=advance)
        scan = library.scan(describe=describe, ray=ray)
    if as_json:
        print_json(asdict(scan))
    else:
        name_skipped(scan.skipped)
        say(f"{scan.added} added, {scan.moved} moved, {scan.removed} removed, {scan.unchanged} unchanged.")
        for note in scan.notes:
            say(f"Note: {note}", "yellow")
