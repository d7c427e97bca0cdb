"""Load templates, check a user's own against them, and fill them."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Self, TypeAlias

from langchain_core.prompts import ChatPromptTemplate, PromptTemplate

from askrank.values.errors import InputError, StoreError
from askrank.values.paths import expand_path
from askrank.values.text import read_text

Overrides: TypeAlias = str | Path | Mapping[str, str | PromptTemplate | ChatPromptTemplate]

# Only {name} is a variable, so a JSON example needs no escapes. {{name}} is the text {name}.
_VARIABLE = re.compile(r"\{(\{\w+\})\}|\{(\w+)\}")
_OPTIONAL = {"media", "count", "phrases"}


class Prompts:
    """Every template by name. `{media}` is "picture" or "video" wherever the model is shown one."""

    def __init__(self, texts: Mapping[str, str] | None = None) -> None:
        self.texts = dict(_shipped() if texts is None else texts)

    def override(self, overrides: Overrides | None) -> Self:
        """With a folder's or a mapping's templates in place of these."""
        return type(self)(self.texts | read_overrides(overrides)) if overrides else self

    def fill(self, name: str, **values: object) -> str:
        """Values are put in once and never looked at again, so braces in them stay braces."""
        return _VARIABLE.sub(lambda found: found[1] or str(values[found[2]]), self.texts[name])

    def lines(self, name: str, **values: object) -> list[str]:
        """A template that holds one prompt a line."""
        lines = [line.strip() for line in self.texts[name].splitlines() if line.strip()]
        return [type(self)({name: line}).fill(name, **values) for line in lines]

    def export(self, folder: Path) -> list[Path]:
        """Write a file for each template, and return those written. A file that is there already is kept."""
        folder, written = expand_path(folder), []
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, text in self.texts.items():
                path = folder / f"{name}.txt"
                with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
                    file.write(text + "\n")
                    written.append(path)
        except OSError as error:
            raise StoreError(f"Cannot write the prompts to {folder}: {error.strerror}.") from None
        return written


def read_overrides(overrides: Overrides) -> dict[str, str]:
    """Checked texts by name."""
    if isinstance(overrides, Mapping):
        return {name: _checked(name, _text(name, given), f"The prompt {name!r}") for name, given in overrides.items()}
    folder = expand_path(overrides)
    paths = [path for path in sorted(folder.glob("*.[tT][xX][tT]")) if not path.name.startswith(".")]
    if not paths:
        raise InputError(f"There are no .txt prompts in {folder}. `askrank prompts export {folder}` writes them.")
    return {path.stem.lower(): _checked(path.stem.lower(), read_text(path), str(path)) for path in paths}


@cache
def _shipped() -> dict[str, str]:
    found = sorted((file for file in files(__package__).iterdir() if file.name.endswith(".txt")), key=str)
    return {file.name.removesuffix(".txt"): file.read_text(encoding="utf-8").strip() for file in found}


def _variables(text: str) -> set[str]:
    return {name for _, name in _VARIABLE.findall(text) if name}


def _text(name: str, given: Any) -> str:
    if isinstance(given, str):
        return given
    if not isinstance(given, PromptTemplate | ChatPromptTemplate):
        raise InputError(f"The prompt {name!r} must be a text, a PromptTemplate or a ChatPromptTemplate.")
    filled = given.invoke({variable: f"{{{variable}}}" for variable in given.input_variables})
    return "\n\n".join(message.text for message in filled.to_messages())


def _checked(name: str, text: str, where: str) -> str:
    if name not in _shipped():
        raise InputError(f"{where} is not a template that askrank uses. The names are: {', '.join(_shipped())}.")
    known, used = _variables(_shipped()[name]), _variables(text)
    if wrong := used - known:
        allowed = ", ".join(f"{{{variable}}}" for variable in sorted(known)) or "no variables"
        raise InputError(f"{where} has the variable {{{min(wrong)}}}, but it can have {allowed}.")
    if missing := known - used - _OPTIONAL:
        raise InputError(f"{where} needs the variable {{{min(missing)}}}.")
    if not text.strip():
        raise InputError(f"{where} is empty.")
    return text.strip()
