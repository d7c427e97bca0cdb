"""Turn prompts and frames into a model's own tokens and pixels, and its logits back into words."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from PIL.Image import Image
from torch import Tensor
from transformers import BatchFeature

from askrank.tools.protocols import Request, Write
from askrank.values.errors import CallError, ModelError

_SLOT = "\0"
_TILED = {"smolvlm", "idefics3"}
_TICKS = 1000


class Chat:
    """A model's processor, or for a text-only model its tokenizer."""

    def __init__(self, name: str, processor: Any, config: Any, generation: Any, resolution: int | None) -> None:
        self.processor = processor
        self.tokenizer = getattr(processor, "tokenizer", processor)
        self._tiled = config.model_type in _TILED
        self._name, self._resolution = name, resolution
        if getattr(getattr(processor, "video_processor", None), "cap_pixels_per_frame", False) is None:
            processor.video_processor.cap_pixels_per_frame = False  # the resolution caps them; left open, Qwen warns
        self.context: int = getattr(config.get_text_config(), "max_position_embeddings", 1 << 20)
        ends = generation.eos_token_id if isinstance(generation.eos_token_id, list) else [generation.eos_token_id]
        self.ends = {*ends, *self.tokenizer.all_special_ids} - {None}
        special = [token.strip() for token in self.tokenizer.get_added_vocab() if len(token.strip()) > 2]
        self._special = re.compile("|".join(f"(?={re.escape(token)})." for token in special) or "(?!)", re.DOTALL)
        self._templates: dict[tuple[str, int], list[str]] = {}

    def plain(self, text: str) -> str:
        """Break up anything that the tokenizer would take for a special token."""
        return self._special.sub(r"\g<0> ", text)

    def check_length(self, prompt: int, request: Request) -> None:
        """Refuse a prompt of so many tokens that it, and what is to be written, would not fit."""
        length = prompt + (request.max_tokens if isinstance(request, Write) else 0)
        if length > self.context:
            raise CallError(
                f"The prompt needs {length} tokens and the model reads {self.context}. "
                "Use a shorter query, fewer frames or a lower resolution."
            )

    def around(self, kind: str = "image", count: int = 0) -> list[str]:
        """The chat template's text before and after the user's words, which follow `count` pictures or videos."""
        if not self.processor.chat_template:
            raise ModelError(f"{self._name} has no chat template. Choose a model that is tuned to follow instructions.")
        if (kind, count) not in self._templates:
            parts = [*[{"type": kind}] * count, {"type": "text", "text": _SLOT}]
            message = {"role": "user", "content": _SLOT if self.processor is self.tokenizer else parts}
            thinking = {"enable_thinking": False} if "enable_thinking" in str(self.processor.chat_template) else {}
            text = self.processor.apply_chat_template([message], add_generation_prompt=True, tokenize=False, **thinking)
            self._templates[kind, count] = text.split(_SLOT)
        return self._templates[kind, count]

    def frame(self, request: Request) -> list[str]:
        """`around` for a request without a picture."""
        return ["", ""] if isinstance(request, Write) and request.raw_prompt else self.around()

    def reply(self, after: str, text: str) -> str:
        """`text` as it would follow the template's last words."""
        return ("" if after[-1:].isspace() or not text else " ") + self.plain(text)

    def encode(self, text: str, *, start: bool = False) -> list[int]:
        """Tokens for `text`. At the `start` of a prompt, it gets the model's opening token if the template has none."""
        ids: list[int] = self.tokenizer(text, add_special_tokens=start and self._lacks_opening(text))["input_ids"]
        return ids

    def layout(self, frames: int, times: Sequence[float], video: bool) -> list[str]:
        """`around` for these frames: as one video where the model has a video input, and otherwise as pictures."""
        return self.around("video", 1) if video and len(times) > 1 else self.around("image", frames)

    def inputs(self, text: str, frames: list[Image], times: Sequence[float], video: bool) -> Any:
        """What the model's forward pass takes."""
        options: dict[str, Any] = {"return_tensors": "pt", "add_special_tokens": self._lacks_opening(text)}
        if video and len(times) > 1:
            ticks = [round((time - times[0]) * _TICKS) for time in times]
            length = max(ticks[-1] * len(ticks) // (len(ticks) - 1), len(ticks))
            clip = {"total_num_frames": length, "fps": _TICKS, "duration": length / _TICKS, "frames_indices": ticks}
            options |= {"videos": [[f.resize(frames[0].size) for f in frames]], "video_metadata": [clip]}
            options["do_sample_frames"] = False
        elif frames:
            options |= {"images": [frames]} | self._tiling()
        try:
            return BatchFeature(dict(self.processor(text=[text], **options)))
        except ValueError as error:
            raise CallError(f"{self._name} cannot take this input: {error}") from error

    def written(self, tokens: Sequence[int], request: Write) -> tuple[str, bool]:
        """The reply that these tokens make, and whether it is complete."""
        text = self.tokenizer.decode(tokens, skip_special_tokens=True).lstrip()
        line, broken, _ = text.partition("\n") if request.one_line else (text, "", "")
        return line.strip(), bool(broken) or tokens[-1] in self.ends or len(tokens) >= request.max_tokens

    def log_odds(self, logits: Tensor) -> float | None:
        """Of yes against no, as the next token. None if the model would say something else altogether."""
        yes, no = (logits.log_softmax(-1)[ids].logsumexp(0).item() for ids in self.yes_and_no)
        return yes - no if math.exp(yes) + math.exp(no) > 0.01 else None

    @cached_property
    def yes_and_no(self) -> list[list[int]]:
        spellings = [[form for w in (word, word.title()) for form in (w, f" {w}")] for word in ("yes", "no")]
        return [sorted({ids[0] for form in forms if len(ids := self.encode(form)) == 1}) for forms in spellings]

    def _lacks_opening(self, text: str) -> bool:
        return not text.startswith(self.tokenizer.bos_token or _SLOT)

    def _tiling(self) -> dict[str, Any]:
        """SmolVLM would cut every picture into up to 17 tiles. It gets one, unless the resolution needs more."""
        if not self._tiled:
            return {}
        tile = self.processor.image_processor.max_image_size["longest_edge"]
        tiles = math.ceil((self._resolution or tile) / tile)
        return {"do_image_splitting": tiles > 1, "size": {"longest_edge": tile * tiles}}


def log_probability(logits: Tensor, tokens: Sequence[int]) -> float:
    """Of each token under its own row of logits, summed."""
    return logits.log_softmax(-1)[range(len(tokens)), list(tokens)].sum().item()


def shared_start(first: Sequence[int], second: Sequence[int]) -> int:
    """How many tokens two prompts share. A token can change when more text follows it."""
    return next(
        (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b), min(len(first), len(second))
    )
