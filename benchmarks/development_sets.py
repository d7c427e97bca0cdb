"""The labelled queries that the shipped weights are fitted to, by kind of media and type of query."""

import json
import re
import zlib
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import NamedTemporaryFile

from askrank import Library
from askrank.evaluation.annotations import LabelledQuery
from askrank.evaluation.cases import Case, Selection, prepare
from askrank.query.grammar import FUNCTION_WORDS, is_noun_phrase, singular

GALLERIES = 5
"""A short query is asked of each fifth of coco-dev, since there are few kinds of object."""


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


async def cases_of(reranker, folder, labels="queries.jsonl", sample=None):
    """The queries of a file in the set's folder, or of a list of such lines."""
    library = Library(folder / "media", reranker)
    if isinstance(labels, str):
        return (await prepare(folder / labels, library, Selection(sample=sample))).cases
    with NamedTemporaryFile("w", suffix=".jsonl") as file:
        print(*map(json.dumps, labels), sep="\n", file=file, flush=True)
        return (await prepare(Path(file.name), library, Selection(sample=sample))).cases


def objects_in_coco(folder):
    """A query for each kind of object whose photos are all known: those with another object, and those without it."""
    with_both = {frozenset(line["parts"]["with"]): line for line in lines(folder / "both.jsonl")}
    found = {}
    for line in lines(folder / "negation.jsonl"):
        [thing], [other] = line["parts"]["with"], line["parts"]["without"]
        if both := with_both.get(frozenset([thing, other])):
            relevant = {*line["relevant"], *both["relevant"]}
            ignored = {*line["ignore"], *both["ignore"]} - relevant
            if thing not in found or len(ignored) < len(found[thing][1]):
                found[thing] = relevant, ignored

    files = sorted(path.name for path in (folder / "media").iterdir())
    queries = []
    for thing, (relevant, ignored) in sorted(found.items()):
        for number in range(GALLERIES):
            gallery = set(files[number::GALLERIES]) - ignored
            if gallery & relevant:
                queries.append(
                    {"query": thing, "relevant": sorted(gallery & relevant), "ignore": sorted({*files} - gallery)}
                )
    return queries


def subjects_in_captions(folder, count):
    """Short queries from the captions: a rare noun after its article. It is present where a caption has the word."""
    labelled = lines(folder / "queries.jsonl")
    files_with = defaultdict(set)
    for line in labelled:
        for word in re.findall(r"[a-z]+", line["query"].lower()):
            files_with[singular(word)] |= set(line["relevant"])
    ends = "|".join(sorted(FUNCTION_WORDS))
    phrases = Counter(
        found
        for line in labelled
        for found in re.findall(rf"\b(an? (?:[a-z]+ )??[a-z]{{3,}})(?= (?:{ends})\b| *\.?$)", line["query"].lower())
    )
    rare = [phrase for phrase in phrases if len(files_with[singular(phrase.split()[-1])]) <= 4]
    nouns = [phrase for phrase in rare if is_noun_phrase(phrase) and FUNCTION_WORDS.isdisjoint(phrase.split()[1:])]
    chosen = sorted(nouns, key=_shuffled)[:count]
    return [{"query": phrase, "relevant": sorted(files_with[singular(phrase.split()[-1])])} for phrase in chosen]


async def development_sets(data, reranker, names):
    """By the name of a fit, its sets of cases by their names."""
    flickr, coco, docci, msrvtt = (data / f"{name}-dev" for name in ("flickr8k", "coco", "docci", "msrvtt"))
    sources = {
        "long": {"docci-dev": (docci,)},
        "clips": {"msrvtt-dev": (msrvtt,)},
        "captions": {"flickr8k-dev": (flickr,), "coco-dev": (coco, "queries.jsonl", 200)},
        "conditions": {name: (coco, f"{name}.jsonl") for name in ("negation", "counting", "both")},
        "objects": {"coco-dev objects": (coco, objects_in_coco(coco))},
        "short": {
            "flickr8k-dev subjects": (flickr, subjects_in_captions(flickr, 150)),
            "coco-dev subjects": (coco, subjects_in_captions(coco, 100)),
            "flickr8k-dev keywords": (flickr, "keywords.jsonl"),
        },
        "short-clips": {"msrvtt-dev subjects": (msrvtt, subjects_in_captions(msrvtt, 150))},
    }
    return {fit: {name: await cases_of(reranker, *source) for name, source in sources[fit].items()} for fit in names}


async def absent_subjects(data, reranker, name, count):
    """Cases for the other sets' subjects that no caption of this one mentions. They have no right answer."""
    mentioned = set(map(singular, re.findall(r"[a-z]+", (data / name / "queries.jsonl").read_text().lower())))
    others = [data / other for other in ("flickr8k-dev", "coco-dev", "msrvtt-dev") if other != name]
    subjects = {line["query"] for other in others for line in subjects_in_captions(other, 300)}
    absent = sorted((one for one in subjects if singular(one.split()[-1]) not in mentioned), key=_shuffled)
    library = Library(data / name / "media", reranker)
    cases = []
    for query in islice(cycle(absent), count):
        items = await library.afirst_stage(query, 20)
        cases.append(Case(LabelledQuery(query, query, {}), query, [item.id for item in items], items, "encoder"))
    return cases


def _shuffled(text):
    return zlib.crc32(text.encode())


def without_its_answers(case):
    """The query in a gallery that lacks what it asks for."""
    return replace(case, items=[item for item in case.items if item.id not in case.labelled.relevant])
