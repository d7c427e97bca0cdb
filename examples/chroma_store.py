"""Rerank what Chroma finds. Its image documents hold the picture itself, as base64."""

from chromadb.config import Settings
from langchain_chroma import Chroma
from langchain_classic.retrievers import ContextualCompressionRetriever
from samples import NAMES, PHOTOS, PhotoEmbeddings, reranker

from askrank.agents import AskRankCompressor

store = Chroma("photos", PhotoEmbeddings(), client_settings=Settings(anonymized_telemetry=False))
store.add_images(PHOTOS, ids=NAMES)

retriever = ContextualCompressionRetriever(
    base_retriever=store.as_retriever(search_kwargs={"k": 3}),
    base_compressor=AskRankCompressor(reranker=reranker),
)
for document in retriever.invoke("a cup of coffee"):
    print(document.id, round(document.metadata["relevance_score"], 2), document.metadata["askrank"])
