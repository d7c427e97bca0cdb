"""Tone-map high dynamic range (ITU-R BT.2100) to sRGB.

FFmpeg's scaler can convert these too, but it takes seconds to set up for each file, and it either clips everything
above reference white or dims the whole picture.
"""

from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Colours: TypeAlias = NDArray[np.floating]

# Code points of ITU-T H.273.
PQ, HLG = 16, 18
_BT709, _DISPLAY_P3 = 1, 12

_BT2020_TO_SRGB = [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
_BT2020_TO_LUMINANCE = [[0.2627, 0.6780, 0.0593]]
_OTHERS_TO_SRGB = {
    _BT709: [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]],
    _DISPLAY_P3: [[1.2249, -0.2249, 0.0], [-0.0421, 1.0421, 0.0], [-0.0196, -0.0786, 1.0983]],
}
_REFERENCE_WHITE = 203
"""In nits, by ITU-R BT.2408: a sheet of paper, and not the sun's glint on it."""
_KNEE = 0.6
"""Light up to this share of reference white is kept as it is."""


class ColourTags(NamedTuple):
    """What a file says of its colours, in H.273 code points. 2 is unspecified."""

    primaries: int = 2
    transfer: int = 2

    @property
    def is_hdr(self) -> bool:
        return self.transfer in (PQ, HLG)


def tone_map(picture: Image.Image, tags: ColourTags) -> Image.Image:
    """The sRGB picture for an RGB picture that holds an HDR signal."""
    signal = np.asarray(picture, np.float32) / np.float32(255)
    nits = _pq_to_nits(signal) if tags.transfer == PQ else _hlg_to_nits(signal)
    light = _mix(nits / _REFERENCE_WHITE, _OTHERS_TO_SRGB.get(tags.primaries, _BT2020_TO_SRGB))
    srgb = _srgb_signal(_compress_highlights(light.clip(min=0)))
    return Image.fromarray((255 * srgb).round().astype(np.uint8))


def _mix(colours: Colours, matrix: list[list[float]]) -> Colours:
    # Not a matrix product: BLAS would start threads that spin against the decoder's.
    red, green, blue = np.moveaxis(colours, -1, 0)
    return np.stack([row[0] * red + row[1] * green + row[2] * blue for row in matrix], axis=-1)


def _pq_to_nits(signal: Colours) -> Colours:
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    nits: Colours = 10_000 * ratio ** (1 / 0.1593017578125)
    return nits


def _hlg_to_nits(signal: Colours) -> Colours:
    """As on the reference display, whose peak is 1,000 nits."""
    upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, upper)
    luminance = _mix(scene, _BT2020_TO_LUMINANCE)
    nits: Colours = 1000 * luminance**0.2 * scene
    return nits


def _compress_highlights(light: Colours) -> Colours:
    """Reinhard's curve above the knee. All channels are scaled alike, which keeps the hue."""
    brightest = np.maximum(light.max(axis=-1, keepdims=True), _KNEE)
    excess = (brightest - _KNEE) / (1 - _KNEE)
    compressed = _KNEE + (1 - _KNEE) * excess / (1 + excess)
    scaled: Colours = light * compressed / brightest
    return scaled


def _srgb_signal(light: Colours) -> Colours:
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
