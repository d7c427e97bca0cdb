"""Every setting, with its default. Keyword arguments win over a preset, and a preset over `askrank.toml`."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import platformdirs
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
)

from askrank.values.errors import InputError
from askrank.values.text import read_text

DEFAULT_MODEL = "hf:HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
DEFAULT_ENCODER = "hf:google/siglip-base-patch16-224"

PRESETS: dict[str, dict[str, Any]] = {
    "gpu": {
        "recipe": "verify",
        "model": "hf:Qwen/Qwen3-VL-8B-Instruct",
        "encoder": "hf:google/siglip2-so400m-patch16-384",
    },
    "paper": {
        "recipe": "visa",
        "fusion": "minmax",
        "encoder": "hf:google/siglip-so400m-patch14-384",
        "model": "hf:Qwen/Qwen2-VL-7B-Instruct",
        "describer": "hf:llava-hf/llava-v1.6-34b-hf",
        "video_describer": "openai:lmms-lab/LLaVA-NeXT-Video-32B-Qwen",
        "writer": "hf:Qwen/Qwen2.5-32B-Instruct",
        "scorer": "flag:BAAI/bge-reranker-v2.5-gemma2-lightweight",
        "fps": 3,
        "description_tokens": 512,
        "answer_tokens": 64,
    },
}

PER_CALL = {
    *("k", "max_looks", "margin", "explain", "only_matches", "fusion", "weights"),
    *("questions", "without", "frames", "fps", "tile_frames", "timeout"),
}


class Settings(BaseModel):
    """docs/settings.md explains each one."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    recipe: str = "verify"

    # Models by role. The writer and the describer default to `model`.
    model: str = DEFAULT_MODEL
    encoder: str = DEFAULT_ENCODER
    writer: str | None = None
    describer: str | None = None
    video_describer: str | None = None
    scorer: str = "hf:cross-encoder/ms-marco-MiniLM-L6-v2"
    embedder: str = "hf:sentence-transformers/all-MiniLM-L6-v2"
    detector: str = "hf:facebook/detr-resnet-50"
    adapter: Path | None = None
    places: dict[str, str] = {}
    """By role: a device ("cuda:1"), a device map ("auto"), or a server's address."""
    precision: Literal["auto", "int8", "bfloat16", "float16", "float32"] = "auto"
    trust_remote_code: bool = False
    languages: tuple[str, ...] = ("English",)

    # The shortlist and fusion
    k: PositiveInt = 20
    max_looks: PositiveInt | None = None
    margin: NonNegativeFloat | None = None
    explain: NonNegativeInt = 1
    only_matches: bool = False
    fusion: Literal["fitted", "minmax"] = "fitted"
    weights: Path | dict[str, float] | None = None
    prompts: Path | None = None

    # What is asked
    questions: PositiveInt | None = None
    without: frozenset[str] = frozenset()
    """Parts of the recipe to leave out, for ablations."""
    description_tokens: PositiveInt = 80
    answer_tokens: PositiveInt = 24

    # The mmi recipe
    textual_questions: tuple[str, ...] = ()
    visual_questions: tuple[str, ...] = ()
    """Your own, which join the pools."""
    temporal_balance: Annotated[float, Field(ge=0, le=1)] | None = None
    spatial_balance: Annotated[float, Field(ge=0, le=1)] | None = None
    """Lambda and alpha. By default the adapter's, or a half."""

    # What the models are shown
    resolution: PositiveInt | None = None
    frames: PositiveInt = 4
    fps: PositiveFloat | None = None
    tile_frames: bool | None = None
    index_frames: PositiveInt = 8
    longest_span: PositiveFloat = 30.0
    fetch_urls: bool = False

    # Servers and time
    rate: PositiveFloat | None = None
    """Calls a second to one server."""
    concurrency: PositiveInt | None = None
    """Calls in flight to one server."""
    call_timeout: PositiveFloat = 300.0
    timeout: PositiveFloat | None = None
    retries: NonNegativeInt = 3

    cache_gigabytes: NonNegativeFloat = 5.0

    @field_validator("adapter", "prompts", "weights")
    @classmethod
    def _expanded(cls, value: Any) -> Any:
        return value.expanduser() if isinstance(value, Path) else value

    @classmethod
    def load(cls, *, preset: str | None = None, config: str | Path | None = None, **given: Any) -> Self:
        """Combine `config` (by default ./askrank.toml, if there is one), a preset and keyword arguments."""
        saved = _read(Path(config).expanduser()) if config else _read_local()
        saved_preset = saved.pop("preset", None)
        if unknown := {preset, saved_preset} - {None, *PRESETS}:
            raise InputError(f"There is no preset {unknown.pop()!r}. Choose from: {', '.join(PRESETS)}.")
        return cls._checked(PRESETS.get(saved_preset, {}) | saved | PRESETS.get(preset or "", {}) | given)

    def for_call(self, options: dict[str, Any]) -> Self:
        """These settings with one call's own options."""
        if fixed := options.keys() - PER_CALL:
            raise InputError(f"{fixed.pop()!r} cannot be set for one call. These can: {', '.join(sorted(PER_CALL))}.")
        return self._checked(dict(self) | options) if options else self

    @classmethod
    def _checked(cls, values: dict[str, Any]) -> Self:
        try:
            return cls(**values)
        except ValidationError as error:
            faults = "; ".join(f"{fault['loc'][0]}: {fault['msg']}" for fault in error.errors())
            raise InputError(f"These settings cannot be used. {faults}.") from None


def home() -> Path:
    """The folder that holds all of askrank's state. Only its owner can read it."""
    folder = Path(os.environ.get("ASKRANK_HOME") or platformdirs.user_cache_dir("askrank")).expanduser()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _read_local() -> dict[str, Any]:
    path = Path("askrank.toml")
    saved = _read(path) if path.exists() else {}
    # A file that merely lies in the working folder may have come with somebody else's download.
    if risky := sorted(saved.keys() & {"trust_remote_code", "places", "fetch_urls"}):
        raise InputError(f"{path.resolve()} sets {risky[0]}, so it is used only if you name it: --config {path}")
    return saved


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
