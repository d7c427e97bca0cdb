"""askrank cache"""

from typing import Annotated

from typer import Option


def cache(*, clear: Annotated[bool, Option("--clear", help="Erase them. The index stays.")] = False) -> None:
    """Show what is kept of the models' outputs: vision features, descriptions and answers."""
    from askrank.cli.output import say
    from askrank.storage.cache import Cache
    from askrank.values.settings import Settings

    kept = Cache(Settings().cache_gigabytes)
    if clear:
        kept.clear()
    entries, size = kept.usage()
    say(f"{kept.path}: {entries:,} entries, {size / 1e6:,.1f} MB.")
