"""askrank fit"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from askrank.cli import options
from askrank.values.errors import InputError


def fit(
    sets: Annotated[list[Path], Argument(metavar="ANNOTATIONS MEDIA...", help="One or more pairs.")],
    *,
    looks: Annotated[float, Option(min=1, help="The budget: candidates looked at a query, on average.")] = 3.0,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write here, and leave your defaults alone.")] = None,
    direction: options.Direction = "text-to-media",
    as_json: options.Json = False,
    selection: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    """Fit the fusion's weights, the margin and the verdict's threshold to labelled queries."""
    from askrank import Reranker
    from askrank.cli.labelled import prepared
    from askrank.cli.output import print_json, progress, say
    from askrank.evaluation.calibration import calibrate, keep
    from askrank.evaluation.summary import fit_as_dict, fit_as_lines
    from askrank.runtime.loop import run_sync
    from askrank.storage.weights import WEIGHTS, own_file
    from askrank.trace.record import TRACE
    from askrank.values.outputs import check_outputs

    if len(sets) % 2:
        raise InputError("Give each annotation file together with its folder of media.")
    inputs = [*sets, selection.get("topics"), selection.get("first_stage"), settings.get("config")]
    check_outputs((out or own_file(), WEIGHTS), (settings.get("trace"), TRACE), inputs=inputs)
    reranker = Reranker(**settings)
    pairs = zip(sets[::2], sets[1::2], strict=True)
    cases = [
        case
        for file, media in pairs
        for case in prepared(file, media, reranker, direction=direction, **selection).cases
    ]
    with progress("Looking") as advance:
        calibrations = run_sync(calibrate(cases, reranker, looks, advance))
    for calibration in calibrations:
        path, word = keep(calibration, reranker, out)
        if as_json:
            print_json(fit_as_dict(calibration) | {"saved": path and str(path)})
            continue
        say("\n".join([*fit_as_lines(calibration), word]))
