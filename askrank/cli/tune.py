"""askrank tune"""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from askrank.cli import options


def tune(
    annotations: Path,
    media: Path,
    *,
    out: Annotated[Path | None, Option(metavar="DIR", help="The adapter's folder. By default, in askrank's.")] = None,
    epochs: Annotated[int, Option(min=1, help="Passes over the examples.")] = 2,
    negatives: Annotated[int, Option(min=1, help="Hard negatives for each example.")] = 2,
    rate: Annotated[float, Option(help="The highest learning rate.")] = 5e-4,
    held_out: Annotated[float, Option(help="The share of labelled files that is kept for validation.")] = 0.25,
    as_json: options.Json = False,
    selection: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    """Tune the model to your labelled photos or clips. The same command again resumes."""
    from askrank import Reranker
    from askrank.cli.labelled import prepared
    from askrank.cli.output import print_json, progress, say
    from askrank.runtime.loop import run_sync
    from askrank.training import tuning

    if out:
        tuning.check_adapter_folder(out)
    make = partial(Reranker, **settings)
    tuning.check_tunable(make().settings)
    cases = prepared(annotations, media, make(), **selection)
    config = tuning.TrainConfig(epochs, negatives, rate, held_out)
    tuned = run_sync(tuning.tune(cases, make, config, out, progress))
    if as_json:
        print_json(tuned.to_dict())
    else:
        say(tuned.describe())
