"""The options that all commands share."""

import functools
import inspect
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from askrank.values.errors import InputError

Json = Annotated[bool, Option("--json", help="Print one JSON object a line, and nothing else.")]
Report = Annotated[Path | None, Option(metavar="FILE.html", help="Write a self-contained page about the run.")]
Exclude = Annotated[list[str] | None, Option(metavar="GLOB", help="Leave these files or folders out. Repeatable.")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")]
Split = Annotated[str | None, Option(help="The benchmark's split, such as test.")]
Paragraphs = Annotated[bool | None, Option(help="Join an item's sentences into one query.", show_default=False)]
Topics = Annotated[Path | None, Option(metavar="FILE", help="The queries' texts, for TREC qrels.")]
Direction = Annotated[str, Option(help="text-to-media, or media-to-text.")]
Scores = Annotated[Path | None, Option(metavar="FILE", help="Another system's scores: a matrix or a TREC run.")]
Sample = Annotated[int | None, Option(min=1, metavar="N", help="Use only N queries, evenly spaced.")]

_SETTINGS: dict[str, Any] = {
    "recipe": Annotated[str | None, Option(help="verify (the default), visa or mmi.")],
    "preset": Annotated[str | None, Option(help="paper or gpu.")],
    "model": Annotated[str | None, Option(help="hf:ID, ollama:NAME or openai:NAME.")],
    "encoder": Annotated[str | None, Option(help="hf:ID or open_clip:NAME.")],
    "adapter": Annotated[Path | None, Option(metavar="DIR", help="An adapter that `askrank tune` made.")],
    "prompts": Annotated[Path | None, Option(metavar="DIR", help="A folder of your own prompts.")],
    "weights": Annotated[Path | None, Option(metavar="FILE", help="Weights that `askrank fit --out` wrote.")],
    "explain": Annotated[int | None, Option(metavar="N", help="Give evidence for the top N results.")],
    "only_matches": Annotated[bool | None, Option("--only-matches", help="Return confirmed results only.")],
    "max_looks": Annotated[int | None, Option(metavar="N", help="Look at no more than N contenders.")],
    "resolution": Annotated[int | None, Option(metavar="PIXELS", help="Raise it to read small print.")],
    "trace": Annotated[Path | None, Option(metavar="FILE", help="Record every step, as JSON Lines.")],
    "config": Annotated[Path | None, Option(metavar="FILE", help="Settings, in place of ./askrank.toml.")],
    "set": Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Any other setting. Repeatable.")],
}


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options, which it receives as its `settings`."""

    @functools.wraps(command)
    def run(**given: Any) -> None:
        settings = {name: value for name in _SETTINGS if (value := given.pop(name)) is not None}
        command(settings=assignments(settings.pop("set", [])) | settings, **given)

    own = [parameter for name, parameter in inspect.signature(command).parameters.items() if name != "settings"]
    keyword = inspect.Parameter.KEYWORD_ONLY
    shared = [inspect.Parameter(name, keyword, default=None, annotation=kind) for name, kind in _SETTINGS.items()]
    run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *shared)}
    return run


def assignments(given: Sequence[str]) -> dict[str, Any]:
    """NAME=VALUE pairs. A list or a table is written as in TOML."""
    settings = {}
    for assignment in given:
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise InputError(f"Write a setting as NAME=VALUE, not {assignment!r}.")
        try:
            parsed = tomllib.loads(f"value = {value}")["value"] if value.startswith(("[", "{")) else value
        except tomllib.TOMLDecodeError:
            raise InputError(f'Write the value of {name} as in TOML, such as ["a", "b"] or {{a = 1}}.') from None
        settings[name.replace("-", "_")] = parsed
    return settings
