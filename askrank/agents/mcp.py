"""A folder's search as an MCP server."""

import asyncio
import base64
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, redirect_stdout
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from askrank.agents.folder import DESCRIPTION, NAME, USUAL_RESULTS, Count, FolderSearch, Query
from askrank.agents.replies import artifact, label, shown, summary
from askrank.display.wording import printable
from askrank.library.library import Library
from askrank.media.read import thumbnail
from askrank.tools.extras import import_extra
from askrank.values.errors import AskRankError, MediaError
from askrank.values.ranking import Result

if TYPE_CHECKING:
    from mcp.server.mcpserver import MCPServer

_log = logging.getLogger("askrank")


def serve(library: Library) -> None:
    """Serve on standard input and output until the client leaves. It reads only inside the library's folder."""
    build_server(library).run("stdio")


def build_server(library: Library) -> "MCPServer[None]":
    """Make a server with one tool, the library's search. It scans and loads the models as soon as it starts."""
    import_extra("mcp.server.mcpserver", "mcp", "The MCP server")
    from mcp.server.mcpserver import MCPServer
    from mcp.types import CallToolResult, ContentBlock, ImageContent, TextContent, ToolAnnotations

    searcher = FolderSearch(library)

    @asynccontextmanager
    async def lifespan(_: object) -> AsyncIterator[None]:
        # The SDK diverts the descriptor, but what Python has buffered would reach the wire once it is put back.
        with redirect_stdout(sys.stderr):
            warming = asyncio.create_task(_warm(searcher))
            try:
                yield
            finally:
                warming.cancel()

    async def search(query: Query, n: Count = USUAL_RESULTS) -> CallToolResult:
        try:
            ranking = await searcher.search(query, n)
        except AskRankError as error:
            return CallToolResult(content=[TextContent(text=printable(f"The search failed. {error}"))], is_error=True)
        folder, results = searcher.library.folder, shown(ranking)
        pictures = await asyncio.gather(*(asyncio.to_thread(_thumbnail, result, folder) for result in results))
        content: list[ContentBlock] = [TextContent(text=summary(ranking))]
        for result, picture in zip(results, pictures, strict=True):
            if picture:
                content += [TextContent(text=label(result)), ImageContent(data=picture, mime_type="image/jpeg")]
        return CallToolResult(content=content, structured_content=artifact(ranking))

    server = MCPServer("askrank", version=version("askrank"), lifespan=lifespan, log_level="WARNING")
    server.add_tool(
        search,
        NAME,
        description=printable(f"{DESCRIPTION} Results come with thumbnails. Names are relative to {library.folder}."),
        annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
    )
    return server


async def _warm(searcher: FolderSearch) -> None:
    """Scan, and load the models."""
    try:
        await searcher.refresh()
        await searcher.library.reranker.awarm()
    except AskRankError as error:
        _log.warning("%s", printable(str(error)))  # the first search meets it again, and tells the client


def _thumbnail(result: Result, folder: Path) -> str | None:
    # A link may have been turned outwards while the models were at work.
    if not (path := Path(os.path.realpath(result.source))).is_relative_to(folder):
        return None
    middle = None if result.start is None or result.end is None else (result.start + result.end) / 2
    try:
        return _encoded(str(path), middle, path.stat().st_ctime_ns)
    except (MediaError, OSError):
        return None


@lru_cache(512)
def _encoded(path: str, time: float | None, changed: int) -> str:
    return base64.b64encode(thumbnail(path, time)).decode()
