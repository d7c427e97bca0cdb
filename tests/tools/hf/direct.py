"""What transformers itself answers: a fresh model, its processor and one call a prompt, with no askrank code."""

import torch
import transformers

from askrank.tools.protocols import Check, Likelihood, MediaInput, Reply, Write


def media_input_of(frames, times=()):
    return MediaInput(str(hash(b"".join(frame.tobytes() for frame in frames))), tuple(times), lambda side: frames)


class Direct:
    def __init__(self, name, dtype=torch.float32):
        self.processor = transformers.AutoProcessor.from_pretrained(name, local_files_only=True)
        self.tokenizer = getattr(self.processor, "tokenizer", self.processor)
        self.sees = self.tokenizer is not self.processor
        loader = transformers.AutoModelForImageTextToText if self.sees else transformers.AutoModelForCausalLM
        self.network = loader.from_pretrained(name, dtype=dtype, local_files_only=True).eval()

    @torch.no_grad()
    def ask(self, request, view=None, **options):
        """The frames of a video must be evenly spaced."""
        kind, frames = "image", view.read(1024) if view else []
        if len(frames) > 1 and hasattr(self.processor, "video_processor"):
            kind, count, step = "video", len(frames), view.times[1] - view.times[0]
            clip = {"fps": 1 / step, "total_num_frames": count, "duration": count * step}
            clip["frames_indices"] = list(range(count))
            options = {"videos": [frames], "video_metadata": [clip], "do_sample_frames": False}
        elif frames:
            tiling = {"do_image_splitting": False} if self.network.config.model_type == "smolvlm" else {}
            if tiling:
                tiling["size"] = self.processor.image_processor.max_image_size
            options = {"images": [frames]} | tiling | options
        media = [{"type": kind}] * (1 if kind == "video" else len(frames))
        content = [*media, {"type": "text", "text": request.prompt}] if self.sees else request.prompt
        thinking = {"enable_thinking": False} if self.network.config.model_type == "qwen3" else {}
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False, **thinking
        )
        if isinstance(request, Write) and request.raw_prompt and not view:
            text = request.prompt
        inputs = self._inputs(text, options)
        length = inputs["input_ids"].shape[1]
        if isinstance(request, Check):
            chances = self.network(**inputs).logits[0, -1].float().softmax(-1)
            yes, no = (sum(chances[token] for token in self._spellings(word)) for word in ("yes", "no"))
            return Reply(self.tokenizer.decode(chances.argmax()), float((yes / no).log()), length)
        if isinstance(request, Likelihood):
            inputs = self._inputs(text + ("" if text.endswith("\n") else " ") + request.text, options)
            ids = inputs["input_ids"]
            logs = self.network(**inputs).logits[0, length - 1 : -1].float().log_softmax(-1)
            return Reply("", float(logs.gather(1, ids[:, length:].T).sum()), ids.shape[1])
        written = self.network.generate(**inputs, max_new_tokens=request.max_tokens, do_sample=False)[0, length:]
        return Reply(self.tokenizer.decode(written, skip_special_tokens=True).strip(), None, length, len(written))

    def _inputs(self, text, options):
        opened = bool(self.tokenizer.bos_token) and text.startswith(self.tokenizer.bos_token)
        inputs = self.processor(text=[text], add_special_tokens=not opened, return_tensors="pt", **options)
        return inputs.to(self.network.dtype) if self.sees else inputs

    def _spellings(self, word):
        forms = [space + form for space in ("", " ") for form in (word, word.title())]
        return {ids[0] for ids in self.tokenizer(forms, add_special_tokens=False)["input_ids"] if len(ids) == 1}
