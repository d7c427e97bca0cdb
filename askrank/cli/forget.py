"""askrank forget"""

from dataclasses import asdict

from askrank.cli.options import Json


def forget(folder: str, *, as_json: Json = False) -> None:
    """Erase all that is stored about FOLDER, from every index and from the cache. Its files are not touched."""
    from askrank.cli.output import print_json, say
    from askrank.display.wording import count
    from askrank.library import erase

    forgotten = erase.forget(folder)
    if as_json:
        print_json(asdict(forgotten))
        return
    if forgotten.files:
        say(f"Forgot {count(forgotten.files, 'file')} in {folder}.")
    else:
        say(f"No index held a file in {folder}.")
    if forgotten.shared:
        say(f"What the models made of {count(forgotten.shared, 'file')} stays: another indexed folder holds a copy.")
