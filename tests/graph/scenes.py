"""A model that is told what each picture holds, for the graph's logic. A picture's red level is its number."""

import re

from PIL import Image

from askrank.query.grammar import singular
from askrank.tools.protocols import Card, Check, Likelihood, Reply
from askrank.values.conditions import NUMBER_WORDS
from askrank.values.ranking import Region


def pictures(count):
    return [Image.new("RGB", (64, 64), (number, 0, 0)) for number in range(count)]


def number_of(picture):
    return picture.getpixel((0, 0))[0]


class SceneModel:
    """Always right about `scenes`, such as ["cat cat chair", "dog"], with these log-odds. `looked` lists its looks."""

    def __init__(self, scenes, sure=4.0, likelihood=False):
        self.scenes, self.sure, self.likelihood = scenes, sure, likelihood
        self.looked, self.prompts = [], set()

    async def card(self):
        return Card("fake:scenes", "1", vision=True, likelihood=self.likelihood)

    async def ask(self, requests, view=None):
        if not view:
            return [Reply("No", -9.0) if isinstance(one, Check | Likelihood) else Reply("English") for one in requests]
        number = number_of(view.read(64)[0])
        self.looked.append(number)
        self.prompts |= {request.prompt for request in requests}
        return [Reply(value=self.value(request, number)) for request in requests]

    def value(self, request, number):
        asked = re.search(r"(?:show|request:|How many) (.*?)(?:\?| are there)", request.prompt)
        words = asked[1].split() if asked else [""]
        count = self.scenes[number].split().count(singular(words[-1]))
        if isinstance(request, Likelihood):
            return 0.0 if request.text == str(count) else -9.0
        bound = next((NUMBER_WORDS.index(word) for word in words if word in NUMBER_WORDS), 1)
        holds = count == bound if "exactly" in words else count <= bound if "most" in words else count >= bound
        return self.sure if holds else -self.sure


class SceneDetector:
    def __init__(self, scenes):
        self.scenes = scenes

    async def card(self):
        return Card("fake:detector", "1")

    async def labels(self):
        return ["cat", "dog", "person"]

    async def detect(self, frames, thorough=False):
        return [[Region(label, (0, 0, 1, 1), 0.999) for label in self.scenes[number_of(one)].split()] for one in frames]
