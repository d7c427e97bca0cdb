"""askrank prompts"""

from pathlib import Path

import typer

app = typer.Typer(help="Work with the prompts.", no_args_is_help=True, rich_markup_mode=None)


@app.command()
def export(folder: Path) -> None:
    """Write every prompt to FOLDER, to edit and pass back with --prompts. Files that are there already are kept."""
    from askrank.cli.output import say
    from askrank.prompts.loader import Prompts

    prompts = Prompts()
    written = len(prompts.export(folder))
    say(f"Wrote {written} prompts to {folder}, and kept {len(prompts.texts) - written} that were there.")
