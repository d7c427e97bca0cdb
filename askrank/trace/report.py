"""Runs as one self-contained page, and a ranking as a notebook's output."""

import base64
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from askrank.display import wording
from askrank.media.read import thumbnail
from askrank.trace.record import Run
from askrank.trace.redact import redactor
from askrank.values.errors import MediaError
from askrank.values.outputs import OutputKind, starts_with, write_output
from askrank.values.ranking import Evidence, Ranking, Region, Result
from askrank.values.steps import Step

MOST_QUERIES = 30
"""Shown in full. The others have a line each."""
MOST_CARDS = 120
"""Results with pictures on a page, shared among its queries."""

_MARK = "<!doctype html><!-- askrank report -->"
REPORT = OutputKind("report", starts_with(_MARK), private=True)


@dataclass(frozen=True)
class _Frame:
    uri: Markup
    time: float | None
    regions: list[Region]


@dataclass(frozen=True)
class _Query:
    """A run, with what is known of its right answers."""

    number: int
    run: Run
    ranking: Ranking | None
    right: Collection[str]

    @property
    def results(self) -> Sequence[Result]:
        return self.ranking.results if self.ranking else ()

    @property
    def ranks(self) -> tuple[int, int] | None:
        """Of the best right answer, before and after; without labels, of the leader."""
        shown = [result for result in self.results if result.id in self.right] if self.right else self.results[:1]
        return (min(r.first_rank for r in shown), min(r.rank for r in shown)) if shown else None

    @property
    def change(self) -> int:
        """1 if that rank got better, -1 if it got worse."""
        before, after = self.ranks or (0, 0)
        return (before > after) - (before < after)

    def cards(self, most: int) -> list[Result]:
        """The first results, and the best right answer wherever it is."""
        best = next((result for result in self.results if result.id in self.right), None)
        return [result for place, result in enumerate(self.results) if place < most or result is best]


def write_report(
    path: str | PathLike[str],
    runs: Sequence[Run | Ranking],
    *,
    summary: Sequence[Sequence[str]] = (),
    relevant: Mapping[str, Collection[str]] = {},
) -> None:
    """`summary` is a table with its header row first. `relevant` gives each query's right ids, which are marked."""
    whole = [run if isinstance(run, Run) else Run.of(run) for run in runs]
    queries = [_Query(n, run, run.ranking, relevant.get(run.query, ())) for n, run in enumerate(whole, 1)]
    shown = _worth_showing(queries)
    most = min(24, MOST_CARDS // max(len(shown), 1))
    page = _MARK + _render("page.html", queries=queries, shown=shown, summary=summary, most=most)
    write_output(path, [page], REPORT)


def notebook_view(ranking: Ranking) -> str:
    """A fragment of HTML whose styles apply to itself alone."""
    return _render("notebook.html", query=_Query(1, Run.of(ranking), ranking, ()), most=12)


def _worth_showing(queries: list[_Query]) -> list[_Query]:
    """Failures, losses and wins take turns; queries that did not change fill what room is left."""
    kinds: dict[int | None, list[_Query]] = {None: [], -1: [], 1: [], 0: []}
    for query in queries:
        kinds[None if query.ranking is None or query.ranking.failed else query.change].append(query)
    turns = {query.number: (kind == 0, turn) for kind, alike in kinds.items() for turn, query in enumerate(alike)}
    chosen = sorted(queries, key=lambda query: turns[query.number])[:MOST_QUERIES]
    return sorted(chosen, key=lambda query: query.number)


def _render(template: str, **values: Any) -> str:
    redact = redactor()

    def finish(value: Any) -> Any:
        return wording.printable(redact(value)) if isinstance(value, str) and not isinstance(value, Markup) else value

    pages = Environment(
        loader=PackageLoader("askrank.trace"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=finish,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    picture = cache(_picture)
    pages.globals |= {
        "wording": wording,
        "frames": lambda result: _frames(result, picture),
        # Cutting a text first could leave half a secret, which would no longer be recognised.
        "excerpt": lambda text, most: wording.shorten(redact(text), most),
        "questions": _questions,
        "extent": _extent,
        "marked": _marked,
    }
    return pages.get_template(template).render(values)


def _frames(result: Result, picture: Callable[[str, float | None], Markup | None]) -> list[_Frame]:
    """A picture, or up to three frames of a video: those whose regions counted most, else even ones."""
    heaviest = sorted(result.regions, key=lambda region: -region.weight)
    times: Sequence[float | None] = [result.start]
    if timed := list(dict.fromkeys(region.time for region in heaviest if region.time is not None)):
        times = sorted(timed[:3])
    elif result.end is not None:
        start = result.start or 0.0
        times = [start + (result.end - start) * share for share in (1 / 6, 1 / 2, 5 / 6)]
    return [
        _Frame(uri, time, [region for region in heaviest if region.time == time])
        for time in times
        if (uri := picture(result.source, time))
    ]


def _picture(source: str, time: float | None) -> Markup | None:
    # A trace may name any file, so only what has been decoded and encoded again goes into the page.
    try:
        return Markup("data:image/jpeg;base64,") + base64.b64encode(thumbnail(source, time)).decode()
    except MediaError:
        return None


def _questions(results: Sequence[Result]) -> list[Evidence]:
    """The grid's columns: one answer to each question that was asked."""
    return list({evidence.question: evidence for result in results for evidence in result.evidence}.values())


def _extent(steps: Sequence[Step]) -> tuple[float, float]:
    """The timeline's start and its length."""
    first = min(step.started for step in steps)
    return first, max(step.started + step.seconds - first for step in steps) or 1.0


def _marked(text: str, terms: Collection[str]) -> list[str]:
    """`text` in pieces, of which every second one is a term."""
    choices = "|".join(re.escape(term) for term in sorted(terms, key=len, reverse=True) if term)
    return re.split(rf"(?<!\w)((?:{choices})(?:e?s|ed|ing)?)(?!\w)", text, flags=re.IGNORECASE) if choices else [text]
