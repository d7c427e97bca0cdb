"""Time each feature through the command line, Python and the agent tool, on a small folder and a large one.

    python -m benchmarks.features DATA [--only photo video ...] [--served NAME] [--open-clip NAME]

Each interface gets the same queries, with the folder indexed, the models warm, and nothing else in the cache.
`--served` names a model that both OLLAMA_HOST and OPENAI_BASE_URL serve.
"""

import argparse
import gc
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from askrank import Library, Ranking, Reranker
from askrank.agents import search_tool
from askrank.trace.report import write_report
from benchmarks import long_video
from benchmarks.inputs import WARM_UP, camera_photos, forget, labelled

SMALL, RESULTS = 12, 5


@dataclass(frozen=True)
class Feature:
    data: str
    queries: int
    settings: dict = field(default_factory=dict)
    media: str = "as they are"
    report: bool = False


def features(args):
    every = {
        "photo": Feature("flickr8k-dev", 4),
        "12 MP photo": Feature("flickr8k-dev", 4, media="12 MP"),
        "video": Feature("msrvtt-dev", 3),
        "1080p video": Feature("msrvtt-dev", 2, media="1080p"),
        "long query": Feature("docci-dev", 3),
        "trace and report": Feature("flickr8k-dev", 4, report=True),
        "visa": Feature("flickr8k-dev", 1, {"recipe": "visa", "k": 5}),
        "mmi": Feature("msrvtt-dev", 1, {"recipe": "mmi", "max_looks": 3}),
        "flag": Feature(
            "flickr8k-dev", 1, {"recipe": "visa", "k": 5, "scorer": "flag:cross-encoder/ms-marco-MiniLM-L6-v2"}
        ),
    }
    if args.open_clip:
        every["open_clip"] = Feature("flickr8k-dev", 2, {"encoder": f"open_clip:{args.open_clip}"})
    for server in ("ollama", "openai") if args.served else ():
        every[server] = Feature("flickr8k-dev", 1, {"model": f"{server}:{args.served}", "max_looks": 1})
    return {name: every[name] for name in args.only or every}


@cache
def folders(data, media, count, scratch):
    """The small folder and the large one. Both hold the queries' answers."""
    small, large = (Path(tempfile.mkdtemp(dir=scratch), "media") for _ in range(2))
    answers = [data / "media" / one["relevant"][0] for one in labelled(data, count, offset=7)]
    files = list(dict.fromkeys([*answers, *sorted((data / "media").iterdir())]))
    if media == "12 MP":
        return camera_photos(files[:SMALL], small), camera_photos(files[:100], large)
    small.mkdir()
    if media == "1080p":
        large.mkdir()
        long_video.encode_piece(small / "piece.mp4", key_seconds=2)
        long_video.repeat(small / "piece.mp4", large / "long.mp4", minutes=3)
        return small, large
    for file in files[:SMALL]:
        shutil.copy(file, small)
    return small, data / "media"


def command_line(library, queries, feature, scratch):
    """From the end of the first query, which loads the models, until the command ends."""
    (listed := scratch / "queries.txt").write_text("\n".join([WARM_UP, *queries]))
    words = ["search", library.folder, "--queries", listed, "-n", RESULTS, "--json"]
    words += [f"--set={name}={value}" for name, value in feature.settings.items()]
    words += ["--trace", scratch / "command.jsonl", "--report", scratch / "run.html"] * feature.report
    with subprocess.Popen([sys.executable, "-m", "askrank", *map(str, words)], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        started = time.perf_counter()
        rankings = [Ranking.from_dict(json.loads(line)) for line in process.stdout]
    assert process.returncode == 0
    return time.perf_counter() - started, rankings


def in_process(search, queries, feature, scratch):
    search(WARM_UP)
    started = time.perf_counter()
    rankings = [search(query) for query in queries]
    if feature.report:
        write_report(scratch / "run.html", rankings)
    return time.perf_counter() - started, rankings


def python(library, *given):
    return in_process(lambda query: library.search(query, RESULTS), *given)


def agent_tool(library, *given):
    tool = search_tool(library)

    def search(query):
        call = {"name": tool.name, "args": {"query": query, "n": RESULTS}, "id": "1", "type": "tool_call"}
        return Ranking.from_dict(tool.invoke(call).artifact)

    return in_process(search, *given)


def measure(name, feature, data, scratch):
    reranker = Reranker(trace=scratch / "python.jsonl" if feature.report else None, **feature.settings)
    queries = [" ".join(one["query"].split()) for one in labelled(data / feature.data, feature.queries, offset=7)]
    pair = folders(data / feature.data, feature.media, feature.queries, scratch)
    for size, folder in zip(("small", "large"), pair, strict=True):
        library, cells, orders = Library(folder, reranker), [], set()
        library.scan()
        if "model" in feature.settings:  # a server remembers pictures, so it has seen them before any interface
            python(library, queries, feature, scratch)
        for interface in (command_line, python, agent_tool):
            forget(reranker)
            seconds, rankings = interface(library, queries, feature, scratch)
            cells.append(f"{seconds / len(queries):.2f}")
            orders.add(tuple((result.id, result.start) for ranking in rankings for result in ranking))
        looks = sum(ranking.looks for ranking in rankings) / len(queries)
        row = [name, f"{size}: {len(library.files)}", f"{looks:.1f}", *cells, "yes" if len(orders) == 1 else "NO"]
        print(f"| {' | '.join(row)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds flickr8k-dev, msrvtt-dev and docci-dev")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--served", metavar="NAME")
    parser.add_argument("--open-clip", metavar="NAME")
    args = parser.parse_args()
    print("| Feature | Files | Looks | Command line | Python | Agent tool | Same results |\n" + "|---" * 7 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ASKRANK_HOME"] = f"{scratch}/home"
        for name, feature in features(args).items():
            measure(name, feature, args.data, Path(scratch))
            gc.collect()  # its models


if __name__ == "__main__":
    main()
