"""The plain path: one ordinary transformers call per request. Any architecture can take it."""

from collections.abc import Sequence
from typing import Any

import torch
from PIL.Image import Image

from askrank.tools.hf.chat import Chat, log_probability, shared_start
from askrank.tools.protocols import Check, Likelihood, Reply, Request


def ask_plainly(
    network: Any, chat: Chat, request: Request, frames: list[Image], times: Sequence[float], *, video: bool
) -> Reply:
    before, after = chat.layout(len(frames), times, video) if frames else chat.frame(request)
    text = before + chat.plain(request.prompt) + after
    inputs = chat.inputs(text, frames, times, video).to(network.device, network.dtype)
    prompt = inputs["input_ids"][0].tolist()
    chat.check_length(len(prompt), request)
    if isinstance(request, Check):
        logits = network(**inputs, logits_to_keep=1).logits[0, -1].float()
        return Reply(chat.tokenizer.decode(logits.argmax()), chat.log_odds(logits), len(prompt))
    if isinstance(request, Likelihood):
        text += chat.reply(after, request.text)
        inputs = chat.inputs(text, frames, times, video).to(network.device, network.dtype)
        whole = inputs["input_ids"][0].tolist()
        chat.check_length(len(whole), request)
        count = len(whole) - shared_start(prompt, whole)
        logits = network(**inputs, logits_to_keep=count + 1).logits[0, -count - 1 : -1].float()
        return Reply("", log_probability(logits, whole[len(whole) - count :]), len(whole))

    def complete(ids: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        return torch.tensor([chat.written(ids[0, len(prompt) :].tolist(), request)[1]], device=ids.device)

    written = network.generate(
        **inputs,
        max_new_tokens=request.max_tokens,
        do_sample=False,
        num_beams=1,
        repetition_penalty=1.0,
        use_cache=True,
        eos_token_id=sorted(chat.ends),
        pad_token_id=min(chat.ends),
        stopping_criteria=[complete],
    )[0, len(prompt) :].tolist()
    return Reply(chat.written(written, request)[0], None, len(prompt), len(written))
