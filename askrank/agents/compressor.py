"""Rerank the pictures and videos among a retriever's documents."""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import Callbacks
from langchain_core.documents import BaseDocumentCompressor, Document
from pydantic import ConfigDict, Field, PositiveInt

from askrank.agents.documents import MediaKey, candidate_of, ranked, unreadable
from askrank.graph.reranker import Reranker
from askrank.runtime.loop import run_sync
from askrank.values.candidate import Candidate
from askrank.values.errors import InputError

_log = logging.getLogger("askrank")


class AskRankCompressor(BaseDocumentCompressor):
    """Media documents trade places among themselves, and text documents keep theirs.

    The documents' order is the first stage. No score in their metadata is read, since it may be a distance.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    reranker: Reranker = Field(default_factory=Reranker)
    media: MediaKey | None = None
    """By default, base64 in the document's content, or else `metadata["source"]`."""
    top_n: PositiveInt | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    """Those of `Reranker.arerank`, such as `only_matches` or `prompts`."""

    async def acompress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        if not (documents := list(documents)):
            return []
        candidates = await asyncio.to_thread(self._candidates, documents)
        config = {"callbacks": callbacks} if callbacks else None
        options: dict[str, Any] = {"first_stage": "order", "limit": self.top_n, "config": config}
        ranking = await self.reranker.arerank(query, candidates.values(), **options | self.options)
        for lost in (*ranking.skipped, *ranking.failed):
            _log.warning("Document %r was not looked at: %r", lost.id, lost.reason)

        places = list(candidates)
        media = [ranked(documents[places[result.position]], result) for result in ranking]
        if not self.options.get("only_matches", self.reranker.settings.only_matches):
            reasons: dict[str | None, str] = {skipped.id: skipped.reason for skipped in ranking.skipped}
            media += [unreadable(documents[at], reasons[c.id]) for at, c in candidates.items() if c.id in reasons]
        in_turn = iter(media)
        merged = (next(in_turn, None) if at in candidates else document for at, document in enumerate(documents))
        return [document for document in merged if document is not None][: self.top_n]

    def compress_documents(
        self, documents: Sequence[Document], query: str, callbacks: Callbacks | None = None
    ) -> list[Document]:
        return run_sync(self.acompress_documents(documents, query, callbacks))

    def _candidates(self, documents: list[Document]) -> dict[int, Candidate]:
        """By place in the list."""
        fetch = self.reranker.settings.fetch_urls
        found = {place: candidate_of(document, place, self.media, fetch) for place, document in enumerate(documents)}
        if not any(found.values()):
            where = "what media= returns" if callable(self.media) else f"metadata[{self.media or 'source'!r}]"
            raise InputError(
                f"No document has a picture or a video in {where}. Say where it is with media=, a metadata key or a"
                " function. A URL counts only with Reranker(fetch_urls=True)."
            )
        return {place: candidate for place, candidate in found.items() if candidate}
