"""A folder's search as a LangChain tool."""

from typing import Any, Unpack

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from pydantic import BaseModel

from askrank.agents.folder import DESCRIPTION, MOST_RESULTS, NAME, USUAL_RESULTS, Count, Folder, FolderSearch, Query
from askrank.agents.replies import artifact, summary
from askrank.display.wording import printable
from askrank.graph.options import SearchOptions
from askrank.graph.reranker import Reranker
from askrank.runtime.loop import run_sync
from askrank.values.errors import AskRankError


class SearchArguments(BaseModel):
    query: Query
    n: Count = USUAL_RESULTS


def search_tool(
    folder: Folder,
    reranker: Reranker | None = None,
    *,
    name: str = NAME,
    description: str = DESCRIPTION,
    **options: Unpack[SearchOptions],
) -> BaseTool:
    """Make a LangChain tool that searches a folder, and reads only inside it.

    The model gets a short text, and the message's artifact is the ranking.
    `options` are those of `Reranker.arerank`, such as `explain` or `only_matches`.
    """
    searcher = FolderSearch(folder, reranker, **options)

    async def search(query: str, n: int = USUAL_RESULTS) -> tuple[str, dict[str, Any]]:
        try:
            ranking = await searcher.search(query, n)
        except AskRankError as error:
            raise ToolException(printable(f"The search failed. {error}")) from error
        return summary(ranking), artifact(ranking)

    return StructuredTool(
        name=name,
        description=description,
        args_schema=SearchArguments,
        func=lambda query, n=USUAL_RESULTS: run_sync(search(query, n)),
        coroutine=search,
        response_format="content_and_artifact",
        handle_tool_error=True,
        handle_validation_error=f"Give query as a text, and n as a whole number from 1 to {MOST_RESULTS}.",
    )
