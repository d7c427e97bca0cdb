"""askrank trace"""

from pathlib import Path
from typing import Annotated

from typer import Option

from askrank.cli.options import Report


def trace(
    file: Path,
    *,
    full: Annotated[bool, Option("--full", help="Show the settings and each step's input, and cut no text.")] = False,
    report: Report = None,
) -> None:
    """Walk through the runs that --trace recorded, or make a report of them."""
    from askrank.cli.output import out
    from askrank.trace.record import read_trace
    from askrank.trace.report import write_report
    from askrank.trace.terminal import show_run

    runs = read_trace(file)
    if report:
        write_report(report, runs)
        return
    for run in runs:
        show_run(run, out, full=full)
