"""Models' replies in the cache. Everything here blocks."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

from askrank.inference.replies import checked_reply, has_words
from askrank.storage.cache import Cache, key_of
from askrank.tools.protocols import Card, Check, Likelihood, MediaInput, Reply, Request, Write

# How a request is spelt in a key. This is part of the cache's format, whatever the classes and their fields are called.
_SPELLINGS = {
    Check: "Check(prompt={prompt!a})",
    Likelihood: "Likelihood(prompt={prompt!a}, text={text!a})",
    Write: "Write(prompt={prompt!a}, max_tokens={max_tokens}, one_line={one_line}, schema={schema!a}, "
    "copies={draft_text!a}, continues={raw_prompt})",
}


class _Verbatim(str):
    """Goes into a key without quotes."""

    __repr__ = str.__str__


@dataclass(frozen=True)
class ReplyCache:
    """One model's replies about one picture or video, or about none."""

    cache: Cache
    card: Card
    media: MediaInput | None
    resolution: int | None

    def key(self, request: Request, revision: str | None = None) -> str:
        shown = self.media and (*self.media.key, self.resolution)
        spelt = _Verbatim(_SPELLINGS[type(request)].format(**vars(request)))
        return key_of("reply", self.card.name, revision or self.card.revision, shown, spelt)

    def load(self, requests: Mapping[str, Request]) -> dict[str, Reply]:
        """By key, the stored replies that can be used."""
        replies = {}
        for (key, request), value in zip(requests.items(), self.cache.get_many(list(requests)), strict=True):
            value = value or self._in_another_format(request)
            try:
                if value:
                    replies[key] = checked_reply(request, Reply(**json.loads(value)))
            except (TypeError, ValueError):
                replies[key] = Reply()
        return _worth_keeping(requests, replies)

    def save(self, requests: Mapping[str, Request], replies: Sequence[Reply]) -> None:
        """Keep those of one call's replies that answer."""
        good = _worth_keeping(requests, dict(zip(requests, replies, strict=True)))
        values = {key: json.dumps(asdict(replace(reply, retries=0))).encode() for key, reply in good.items()}
        if values:
            self.cache.put_many(values, self.media.digest if self.media else "")

    def _in_another_format(self, request: Request) -> bytes | None:
        """What was written about a file is costly, and serves whichever number format wrote it."""
        if not self.media or not isinstance(request, Write):
            return None
        keys = [self.key(request, revision) for revision in self.card.other_formats]
        return next(filter(None, self.cache.get_many(keys)), None)


def _worth_keeping(requests: Mapping[str, Request], replies: Mapping[str, Reply]) -> dict[str, Reply]:
    """The replies that answer. Free text proves nothing by itself, so it goes too if a number was not given."""
    numbers = {key: reply for key, reply in replies.items() if not isinstance(requests[key], Write)}
    answered = {key: reply for key, reply in numbers.items() if reply.value is not None}
    if len(answered) < len(numbers):
        return answered
    return {key: reply for key, reply in replies.items() if key in answered or has_words(reply.text)}
