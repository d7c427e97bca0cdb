"""The plain path: one ordinary transformers call per request. Any architecture can take it."""

from collections.abc import Sequence
from typing import Any

from PIL.Image import Image

from askrank.tools.hf.chat import Chat, shared_start
from askrank.tools.protocols import Check, Likelihood, Reply, Request


def ask_plainly(
    network: Any, chat: Chat, request: Request, frames: list[Image], times: Sequence[float], *, video: bool
) -> Reply:
    before, after = chat.layout(len(frames), times, video) if frames else chat.frame(request)
    text = before + chat.plain(request.prompt) + after
    inputs = chat.inputs(text, frames, times, video).to(network.device, network.dtype)
    prompt = inputs["input_ids"][0].tolist()
    if isinstance(request, Check):
        logits = network(**inputs, logits_to_keep=1).logits[0, -1].float()
        return Reply(chat.tokenizer.decode(logits.argmax()), chat.log_odds(logits), len(prompt))
    if isinstance(request, Likelihood):
        text += chat.reply(after, request.text)
        inputs = chat.inputs(text, frames, times, video).to(network.device, network.dtype)
        whole = inputs["input_ids"][0].tolist()
        count = len(whole) - shared_start(prompt, whole)
        logits = network(**inputs, logits_to_keep=count + 1).logits[0, -count - 1 : -1].float()
        return Reply("", logits.log_softmax(-1)[range(count), whole[-count:]].sum().item(), len(whole))
    written = network.generate(
        **inputs,
        max_new_tokens=request.max_tokens,
        do_sample=False,
        repetition_penalty=1.0,
        use_cache=True,
        eos_token_id=sorted(chat.ends),
    )[0, len(prompt) :]
    text = chat.tokenizer.decode(written, skip_special_tokens=True).strip()
    return Reply(text.partition("\n")[0].strip() if request.one_line else text, None, len(prompt), len(written))
