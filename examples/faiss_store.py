"""Rerank what a FAISS store finds. Each document names its file in metadata["source"]."""

from langchain_classic.retrievers import ContextualCompressionRetriever
from langchain_community.vectorstores import FAISS
from samples import NAMES, PHOTOS, PhotoEmbeddings, reranker

from askrank.agents import AskRankCompressor

embeddings = PhotoEmbeddings()
vectors = zip(NAMES, embeddings.embed_image(PHOTOS), strict=True)
store = FAISS.from_embeddings(vectors, embeddings, metadatas=[{"source": photo} for photo in PHOTOS])

retriever = ContextualCompressionRetriever(
    base_retriever=store.as_retriever(search_kwargs={"k": 3}),
    base_compressor=AskRankCompressor(reranker=reranker),
)
for document in retriever.invoke("a cup of coffee"):
    print(document.page_content, round(document.metadata["relevance_score"], 2), document.metadata["askrank"])
