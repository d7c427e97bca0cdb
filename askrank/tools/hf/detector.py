"""An object detector through transformers."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import transformers
from PIL.Image import Image

from askrank.tools import worker
from askrank.tools.hf.loading import network, placement, pretrained, revision
from askrank.tools.protocols import Card
from askrank.values.ranking import Region
from askrank.values.settings import Settings

_SURE = 0.7
_AREA = 320 * 432
"""An eighth of the pixels that DETR was trained on. It still finds what is large enough for a caption to name."""


class TransformersDetector:
    def __init__(self, name: str, settings: Settings, place: str | None = None) -> None:
        self._name, self._settings = name, settings
        self._where = placement(place, settings.precision)
        self._known: Card | None = None

    async def card(self) -> Card:
        self._known = self._known or await worker.alone(
            lambda: Card(f"hf:{self._name}", self._config and revision(self._name), vision=True)
        )
        return self._known

    async def detect(self, pictures: Sequence[Image]) -> list[list[Region]]:
        """Each picture's objects. A region's weight is the model's confidence."""
        return await worker.alone(lambda: [self._detect(picture) for picture in pictures])

    @cached_property
    def _config(self) -> Any:
        return pretrained(transformers.AutoConfig, self._name, self._settings)

    @cached_property
    def _network(self) -> Any:
        return network(transformers.AutoModelForObjectDetection, self._name, self._settings, self._where)

    @cached_property
    def _processor(self) -> Any:
        return pretrained(transformers.AutoImageProcessor, self._name, self._settings)

    @torch.inference_mode()
    def _detect(self, picture: Image) -> list[Region]:
        scale = (_AREA / (picture.width * picture.height)) ** 0.5
        width, height = (max(round(side * scale / 32), 1) * 32 for side in picture.size)
        inputs = self._processor(picture, size={"height": height, "width": width}, return_tensors="pt")
        output = self._network(**inputs.to(self._network.device, self._network.dtype))
        output.logits, output.pred_boxes = output.logits.float(), output.pred_boxes.float()
        [found] = self._processor.post_process_object_detection(output, threshold=_SURE)
        rows = zip(found["labels"].tolist(), found["boxes"].clamp(0, 1).tolist(), found["scores"].tolist(), strict=True)
        return [Region(self._config.id2label[label], tuple(box), score) for label, box, score in rows]
