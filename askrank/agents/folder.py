"""The search that a model may call. It reads only inside its folder, and keeps up with what is there."""

import os
import time
from contextlib import suppress
from typing import Annotated, TypeAlias, Unpack

from pydantic import Field

from askrank.graph.options import SearchOptions
from askrank.graph.reranker import Reranker
from askrank.library.library import Library
from askrank.library.retriever import DROPPED, GONE, OutOfDateError
from askrank.values.ranking import Ranking

MOST_RESULTS, USUAL_RESULTS = 20, 5
NAME = "search_media"
DESCRIPTION = (
    "Search the user's pictures and videos by what they show. A vision model checks the best candidates, so the reply"
    " says which ones are confirmed, with the evidence, or that nothing matches."
)

Folder: TypeAlias = str | os.PathLike[str] | Library
Query: TypeAlias = Annotated[str, Field(description="What can be seen, as a caption: 'a dog catching a frisbee'.")]
Count: TypeAlias = Annotated[int, Field(ge=1, le=MOST_RESULTS, description="How many results to return.")]

_REST = 100
"""After a scan that found nothing new, the next waits this many times as long as it took."""


def library_of(folder: Folder, reranker: Reranker | None, *, confined: bool = False) -> Library:
    """The folder as a library. One that was handed in is never changed: another may be opened on the same index."""
    if not isinstance(folder, Library):
        return Library(folder, reranker, follow_links=not confined)
    return folder.with_reranker(reranker or folder.reranker, confined=confined)


class FolderSearch:
    """Searches one folder for the tool and the MCP server, and scans it when that is due."""

    def __init__(self, folder: Folder, reranker: Reranker | None = None, **options: Unpack[SearchOptions]) -> None:
        self.library = library_of(folder, reranker, confined=True)
        # A wrong option is the programmer's to hear of now, not the model's later.
        self.library.reranker.check_options(options)
        self._options = options
        self._due = 0.0

    async def refresh(self) -> None:
        """Scan whenever that costs about a hundredth of the time, since a model cannot ask for a scan."""
        if (started := time.monotonic()) >= self._due:
            scan = await self.library.ascan()
            self._due = 0.0 if scan.added else started + _REST * (time.monotonic() - started)

    async def search(self, query: str, n: int) -> Ranking:
        """Search, and if that shows the last scan to be out of date, as after a renaming, scan and search again."""
        await self.refresh()
        with suppress(OutOfDateError):
            ranking = await self.library.asearch(query, n, **self._options)
            if not any(file.reason in (GONE, DROPPED) for file in ranking.skipped):
                return ranking
        await self.library.ascan()
        return await self.library.asearch(query, n, **self._options)
