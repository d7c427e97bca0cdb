"""What each interface adds to a warm query: models loaded, vision features kept, no reply cached.

Every round puts one query through all the ways, in shuffled order, so each ratio compares neighbours in time.
"""

import argparse
import asyncio
import itertools
import os
import random
import shutil
import statistics
import sys
import tempfile
import time
from importlib.resources import files
from pathlib import Path

from langchain_core.documents import Document
from mcp import Client, StdioServerParameters

from askrank import Library, Reranker
from askrank.agents import AskRankCompressor, search_tool
from askrank.agents.mcp import serve

QUERIES = {
    "chelsea.png": "a striped cat with green eyes",
    "coffee.png": "a cup of coffee with a spoon on a wooden table",
    "rocket.jpg": "a rocket on its launch pad at dusk",
    "astronaut.png": "a smiling astronaut in an orange suit",
    "motorcycle_left.png": "a red motorcycle in a garage",
}
BASELINES = {
    "compressor": ("Reranker", 5),
    "tracing": ("Library", 3),
    "tool": ("Library", 5),
    "MCP": ("Library", 5),
    "Library again": ("Library", None),
}
"""What each way is compared with, and its target in percent. The last shows the noise."""


def without_replies(models: Reranker, **settings: object) -> Reranker:
    """The model keeps the cache of vision features that it was made with."""
    return Reranker(model=models.models["model"], encoder=models.models["encoder"], cache_gigabytes=0, **settings)


async def measure(folder: Path, client: Client, seconds: float) -> dict[str, list[float]]:
    models = Reranker()
    reranker = without_replies(models)
    library = Library(folder, reranker, follow_links=False)
    traced = Library(folder, without_replies(models, trace=folder.parent / "trace.jsonl"), follow_links=False)
    paths = [str(folder / name) for name in QUERIES]
    documents = [Document("", metadata={"source": path}) for path in paths]
    compressor, tool = AskRankCompressor(reranker=reranker), search_tool(library)

    async def through_tool(query: str) -> None:
        message = await tool.ainvoke({"name": tool.name, "args": {"query": query}, "id": "1", "type": "tool_call"})
        assert message.status == "success", message.text

    async def through_mcp(query: str) -> None:
        result = await client.call_tool("search_media", {"query": query})
        assert not result.is_error, result.content
        if not result.structured_content["found"]:
            print(f"{query!r} matched nothing, so it was timed without thumbnails.", file=sys.stderr)

    ways = {
        "Reranker": lambda query: reranker.arerank(query, paths, first_stage="order"),
        "compressor": lambda query: compressor.acompress_documents(documents, query),
        "Library": lambda query: library.asearch(query, 5),
        "Library again": lambda query: library.asearch(query, 5),
        "tracing": lambda query: traced.asearch(query, 5),
        "tool": through_tool,
        "MCP": through_mcp,
    }
    for query in QUERIES.values():
        await through_mcp(query)
    for way in ways.values():
        await way(query)

    times: dict[str, list[float]] = {name: [] for name in ways}
    shuffler, deadline = random.Random(0), time.monotonic() + seconds
    for query in itertools.cycle(QUERIES.values()):
        for name in shuffler.sample(list(ways), len(ways)):
            await asyncio.sleep(0.02)  # until the other process's threads have stopped spinning
            started = time.perf_counter()
            await ways[name](query)
            times[name].append(time.perf_counter() - started)
        if time.monotonic() > deadline:
            break
    return times


async def run(folder: Path, seconds: float) -> None:
    server = StdioServerParameters(
        command=sys.executable, args=[__file__, "--serve", str(folder)], env=dict(os.environ)
    )
    async with Client(server) as client:
        times = await measure(folder, client, seconds)
    print(f"Medians of {len(times['Library'])} rounds, on {os.cpu_count()} cores\n")
    print("| Through | ms | Against | ms | Added | Target |\n|---|---|---|---|---|---|")
    for name, (baseline, target) in BASELINES.items():
        added = statistics.median(ours / base for ours, base in zip(times[name], times[baseline], strict=True)) - 1
        ours, base = (statistics.median(times[way]) * 1000 for way in (name, baseline))
        print(f"| {name} | {ours:.0f} | {baseline} | {base:.0f} | {added:+.1%} | {f'{target}%' if target else ''} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=45, help="how long to measure, after warming up")
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        serve(Library(arguments.serve, without_replies(Reranker())))
        return
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ASKRANK_HOME"] = str(Path(scratch, "home"))
        (folder := Path(scratch, "photos")).mkdir()
        for name in QUERIES:
            shutil.copy(str(files("skimage") / "data" / name), folder)
        asyncio.run(run(folder, arguments.seconds))


if __name__ == "__main__":
    main()
