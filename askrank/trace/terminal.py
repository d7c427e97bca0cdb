"""A ranking, and the run behind it, in the terminal."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from askrank.display import wording
from askrank.trace.record import Run
from askrank.values.candidate import Skipped
from askrank.values.ranking import Ranking, Result
from askrank.values.steps import Call, Step

_TONES = {"yes": "green", "no": "red", "uncertain": "yellow", "open": ""}
_MATCHES = {True: ("yes", "bold green"), False: ("no", "red"), None: ("", "")}
_MOST_CHARACTERS = 240
_MOST_LISTED = 10


def plain(text: str, style: str = "") -> Text:
    """Anyone's text, safe to print: markup stays as typed, and control characters are spelled out."""
    return Text(wording.printable(text), style)


def show_ranking(ranking: Ranking, console: Console) -> None:
    """The results with their evidence, then whatever failed or was skipped."""
    console.print(plain(wording.shorten(ranking.query, _MOST_CHARACTERS), "bold"))
    if verdict := wording.verdict(ranking):
        console.print(Text(verdict, "dim" if ranking.found is None and ranking.results else "bold yellow"))
    if ranking.results:
        console.print(_results(ranking, arrows=("+", "-") if console.options.ascii_only else ("↑", "↓")))
    _list("Failed", wording.failures(ranking), "red", console)
    _list("Skipped", ranking.skipped, "yellow", console)
    for note in ranking.notes:
        console.print(Text.assemble(("Note: ", "cyan"), plain(note)))
    looked = f"Looked at {wording.count(ranking.looks, 'candidate')} in {wording.duration(ranking.seconds)}."
    console.print(Text(looked, "dim"))


def show_run(run: Run, console: Console, *, full: bool = False) -> None:
    """Each step in turn, the parts of each score, and the ranking. `full` adds inputs, and cuts no text."""
    console.rule(characters="=", style="dim")
    about = [("query", run.query)]
    if run.ranking is not None:
        about += run.ranking.models.items()
    if run.settings and full:
        about.append(("settings", wording.as_json(run.settings)))
    if cost := wording.cost([call for step in run.steps for call in step.calls]):
        about.append(("in all", cost))
    console.print(_facts([(name, text, "") for name, text in about], full))
    for number, step in enumerate(run.steps, 1):
        console.print()
        _show_step(number, step, console, full)
    console.print()
    if run.ranking is None:
        console.print(plain(wording.ending(run), "bold red"))
        return
    if any(result.parts or result.evidence for result in run.ranking):
        console.print(Text("Each signal, and its part in the score", "bold"))
        console.print(_parts(run.ranking))
        console.print()
    show_ranking(run.ranking, console)


def _table(*columns: Column) -> Table:
    return Table(
        *columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0), header_style="dim"
    )


def _results(ranking: Ranking, arrows: tuple[str, str]) -> Table:
    texts = wording.ranks_texts(ranking)
    numbers = [Column(name, justify="right", no_wrap=True) for name in ("#", "Moved", "Score")]
    table = _table(*numbers, Column("Match", no_wrap=True), Column("Text" if texts else "File", overflow="fold"))
    for result in ranking:
        by = result.first_rank - result.rank
        moved = Text(f"{arrows[by < 0]}{abs(by)}" if by else "", "green" if by > 0 else "red")
        lines = [_name(result), *_evidence(result, ranking.query)]
        match = Text("failed", "red") if result.failed else Text(*_MATCHES[result.match])
        table.add_row(str(result.rank), moved, f"{result.score:.2f}", match, Text("\n").join(lines))
    return table


def _id(name: str, style: str = "") -> Text:
    # A line break in a name would pass for another line of output.
    return plain(name.replace("\n", "\\n"), style)


def _name(result: Result) -> Text:
    span = wording.span(result)
    return Text.assemble(_id(result.id, "bold"), (span and f"  {span}", "cyan"))


def _evidence(result: Result, query: str) -> list[Text]:
    lines = []
    for evidence in result.evidence:
        tone = wording.tone(evidence)
        subject = plain(wording.shorten(wording.subject(evidence, query), _MOST_CHARACTERS), "dim")
        if tone == "open":
            lines.append(Text.assemble("  ", subject, " ", plain(evidence.answer)))
        else:
            answer = "Uncertain" if evidence.uncertain else tone
            lines.append(Text.assemble("  ", (f"{answer:<10}", _TONES[tone]), subject))
    if result.skeletons and result.skeletons.shared:
        lines.append(Text.assemble(("  shared terms: ", "dim"), plain(", ".join(result.skeletons.shared))))
    return lines


def _list(word: str, entries: Sequence[Skipped], style: str, console: Console) -> None:
    for entry in entries[:_MOST_LISTED]:
        console.print(Text.assemble((f"{word} ", style), _id(entry.id), ": ", plain(entry.reason)))
    if len(entries) > _MOST_LISTED:
        console.print(Text(f"{word} {len(entries) - _MOST_LISTED:,} more. --json lists them all.", style))


def _show_step(number: int, step: Step, console: Console, full: bool) -> None:
    spent = ", ".join(filter(None, [wording.duration(step.seconds), wording.cost(step.calls)]))
    item = Text.assemble(" ", _id(step.item)) if step.item else ""
    console.print(Text.assemble(plain(f"{number}. {step.node}", "bold cyan"), item, (f"  {spent}", "dim")))
    # A step's input is what the earlier ones put out.
    rows = [("in", f"{name}: {wording.as_json(value)}", "") for name, value in step.input.items() if full]
    for call in step.calls:
        rows += _call_rows(call)
    dropped = wording.dropped(step.output)
    outputs = {name: value for name, value in step.output.items() if not (dropped and name == "dropped")}
    rows += [("out", f"{name}: {wording.as_json(value)}", "") for name, value in outputs.items()]
    rows += [("dropped", f"{name}: {question} -> {answer}", "yellow") for name, question, answer in dropped]
    if step.error:
        rows.append(("error", step.error, "red"))
    console.print(Padding(_facts(rows, full), (0, 0, 0, 3), expand=False))


def _call_rows(call: Call) -> list[tuple[str, str, str]]:
    spent = ", ".join(filter(None, [call.model, wording.duration(call.seconds), wording.cost([call])]))
    reply = "  ".join(filter(None, [call.reply, wording.reading(call)]))
    outcome = ("  error", call.error, "red") if call.error else ("  reply", reply, "green")
    return [(call.kind, spent, "dim"), ("  prompt", call.prompt, ""), outcome]


def _facts(rows: Sequence[tuple[str, str, str]], full: bool) -> Table:
    table = Table.grid(Column(style="dim", min_width=10, no_wrap=True), Column(overflow="fold"), padding=(0, 1))
    for name, text, style in rows:
        # The end of a prompt is where its query and question are.
        if not full and (cut := len(text) - _MOST_CHARACTERS) > 40:
            half = _MOST_CHARACTERS // 2
            text = f"{text[:half]} [... {cut:,} characters ...] {text[-half:]}"
        table.add_row(plain(name), plain(text, style))
    return table


def _parts(ranking: Ranking) -> Table:
    # A row for each signal, since six of them side by side do not fit 80 columns.
    numbers = [Column(name, justify="right", no_wrap=True) for name in ("Measured", "Weight", "Part", "Score")]
    table = _table(Column("#", justify="right"), Column("Candidate and signals", overflow="fold"), *numbers)
    for result in ranking:
        if not (result.parts or result.evidence):
            continue
        table.add_row(str(result.rank), _name(result), "", "", "", f"{result.score:.2f}")
        # A signal with no part may still decide the verdict.
        for name in result.parts | result.signals:
            inputs = [f"{known[name]:.2f}" if name in known else "" for known in (result.signals, ranking.weights)]
            part = result.parts.get(name)
            shown = "" if part is None else Text(f"{part:+.2f}", "red" if part < 0 else "green")
            table.add_row("", plain(f"  {name}"), *inputs, shown)
    return table
