"""Scripted stand-ins for the roles that only `mmi` has."""

import zlib

import numpy as np

from askrank.query.parsing import words
from askrank.tools.protocols import Card
from askrank.tools.windows import l2_normalize
from askrank.values.errors import CallError
from askrank.values.ranking import Region
from tests.fakes import colour_of


class WordEmbedder:
    async def card(self):
        return Card("fake:bag", "1")

    async def embed_texts(self, texts):
        bags = [[zlib.crc32(word.encode()) % 256 for word in words(text)] for text in texts]
        return l2_normalize(np.array([np.bincount(bag, minlength=256) for bag in bags]))


class ColourDetector:
    """Finds a box and a speck in every picture but a white one."""

    def __init__(self, fails=()):
        self.fails, self.seen = fails, []

    async def card(self):
        return Card("fake:detector", "1", vision=True)

    async def detect(self, pictures):
        colours = [colour_of(picture) for picture in pictures]
        self.seen += colours
        if colours[0] in self.fails:
            raise CallError("The detector broke.")
        found = [Region("box", (0.1, 0.1, 0.6, 0.9), 0.9), Region("speck", (1.0, 1.0, 1.0, 1.0), 0.8)]
        return [[] if colour == "white" else found for colour in colours]
