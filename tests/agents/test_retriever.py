import pytest
from langchain_community.vectorstores import FAISS
from langchain_core.embeddings import FakeEmbeddings
from langchain_tests.integration_tests import RetrieversIntegrationTests

from askrank import Library
from askrank.agents import AskRankRetriever
from tests.fakes import COLOURS, fake_reranker, swatches


class AtTheOrigin(FakeEmbeddings):
    def embed_query(self, text):
        return [0.0]


def store_of(folder):
    """It returns the colours in their order, at rising distances."""
    metadatas = [
        {"source": path, "warm": c in ("red", "yellow")} for c, path in zip(COLOURS, swatches(folder), strict=True)
    ]
    vectors = [(colour, [float(place)]) for place, colour in enumerate(COLOURS)]
    return FAISS.from_embeddings(vectors, AtTheOrigin(size=1), metadatas=metadatas)


class TestStandard(RetrieversIntegrationTests):
    @pytest.fixture(autouse=True, params=["library", "store", "retriever"])
    def source(self, request, tmp_path, home):
        store = store_of(tmp_path)
        self.given = {"library": Library(tmp_path), "store": store, "retriever": store.as_retriever()}[request.param]

    @property
    def retriever_constructor(self):
        return AskRankRetriever

    @property
    def retriever_constructor_params(self):
        return {"source": self.given, "reranker": fake_reranker()}

    @property
    def retriever_query_example(self):
        return "a blue wall"


async def test_a_store_is_asked_for_more_than_is_returned(tmp_path):
    retriever = AskRankRetriever(store_of(tmp_path), fake_reranker(), k=1)
    assert [document.page_content for document in retriever.invoke("a yellow wall")] == ["yellow"]
    assert [document.page_content for document in await retriever.ainvoke("a yellow wall")] == ["yellow"]


def test_distances_are_not_similarities_and_filters_reach_the_store(tmp_path):
    retriever = AskRankRetriever(store_of(tmp_path), fake_reranker(), k=7)
    assert [document.page_content for document in retriever.invoke("a black wall")] == COLOURS
    assert [d.page_content for d in retriever.invoke("a black wall", filter={"warm": True})] == ["red", "yellow"]


def test_a_librarys_documents_name_their_files(tmp_path):
    swatches(tmp_path)
    [best] = AskRankRetriever(Library(tmp_path, fake_reranker())).invoke("a blue wall", only_matches=True)
    assert (best.page_content, best.metadata["source"]) == ("blue.png", str(tmp_path / "blue.png"))
    assert best.metadata["askrank"]["match"]
