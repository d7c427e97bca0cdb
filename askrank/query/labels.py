"""Match a query's words with a detector's labels."""

import re
from collections.abc import Collection

from askrank.query.grammar import singular

EVERYDAY_OBJECTS = {
    *("person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light", "bench"),
    *("bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "rabbit", "man", "woman"),
    *("child", "baby", "boy", "girl", "tree", "flower", "house", "backpack", "umbrella", "handbag", "tie", "suitcase"),
    *("frisbee", "kite", "skateboard", "surfboard", "sports ball", "bottle", "wine glass", "cup", "fork", "knife"),
    *("spoon", "bowl", "plate", "banana", "apple", "sandwich", "carrot", "pizza", "donut", "cake", "chair", "couch"),
    *("table", "dining table", "potted plant", "bed", "toilet", "tv", "laptop", "remote", "keyboard", "cell phone"),
    *("microwave", "oven", "sink", "refrigerator", "book", "clock", "vase", "teddy bear"),
}
"""Words that name a thing even with no article before them."""

# Everyday words for the labels of COCO, on which most detectors are trained.
_LABELS = {
    "person": ("human", "someone", "anyone"),
    "bicycle": ("bike",),
    "motorcycle": ("motorbike",),
    "airplane": ("plane", "aeroplane"),
    "sports ball": ("ball",),
    "couch": ("sofa",),
    "potted plant": ("houseplant", "pot plant"),
    "dining table": ("dinner table",),
    "tv": ("television",),
    "mouse": ("computer mouse",),
    "remote": ("remote control",),
    "cell phone": ("cellphone", "mobile phone", "smartphone", "phone"),
    "refrigerator": ("fridge",),
    "donut": ("doughnut",),
    "handbag": ("purse",),
    "fire hydrant": ("hydrant",),
}
_LABEL_OF = {word: label for label, words in _LABELS.items() for word in words}


def label_for(thing: str, labels: Collection[str]) -> str | None:
    """The label that means just this thing. "Dogs" has one; "a brown dog" has none."""
    *modifiers, head = re.sub(r"^(?:an?|the|any|some) ", "", thing.lower()).split() or [""]
    if not modifiers and singular(head) == "mouse":  # the label is the computer's
        return None
    names = [" ".join([*modifiers, form]) for form in (head, singular(head))]
    return next((label for name in names for label in (name, _LABEL_OF.get(name)) if label in labels), None)
