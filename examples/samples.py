"""What the examples share: a few of the photos that come with scikit-image, and the default models."""

import asyncio
import shutil
from importlib.resources import files

from langchain_core.embeddings import Embeddings
from PIL import Image

from askrank import Reranker
from askrank.values.settings import home

FOLDER = home() / "example-photos"
FOLDER.mkdir(exist_ok=True)
NAMES = ["astronaut.png", "chelsea.png", "coffee.png", "rocket.jpg"]
PHOTOS = [str(shutil.copy2(str(files("skimage") / "data" / name), FOLDER)) for name in NAMES]

reranker = Reranker()


class PhotoEmbeddings(Embeddings):
    """The reranker's own encoder, for a vector store. Any embeddings of pictures and text would do."""

    def embed_image(self, uris: list[str]) -> list[list[float]]:
        pictures = [Image.open(uri).convert("RGB") for uri in uris]
        return asyncio.run(reranker.models.encoder.embed_pictures(pictures)).tolist()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return asyncio.run(reranker.models.encoder.embed_texts(texts)).tolist()

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]
