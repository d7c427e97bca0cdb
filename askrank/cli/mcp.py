"""askrank mcp"""

from pathlib import Path
from typing import Any

from askrank.cli.options import Exclude


def mcp(folder: Path, *, exclude: Exclude = None, settings: dict[str, Any]) -> None:
    """Serve a search of FOLDER to an agent, over the Model Context Protocol on standard input and output."""
    from askrank import Library, Reranker
    from askrank.agents.mcp import serve

    serve(Library(folder, Reranker(**settings), exclude=exclude or (), follow_links=False))
