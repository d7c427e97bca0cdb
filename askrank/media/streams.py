"""Which of a file's video streams is the film."""

from collections import Counter
from contextlib import suppress
from itertools import islice

import av
from av.container import InputContainer

_PACKETS_TO_COUNT = 300
_LEAST_SHARE = 0.1
"""Of the busiest stream's frames. Covers and chapter pictures have fewer."""


def video_streams(container: InputContainer) -> list[av.VideoStream]:
    """List the video streams that can be decoded, and are not marked as a cover."""
    cover = av.stream.Disposition.attached_pic
    return [stream for stream in container.streams.video if stream.codec_context and not stream.disposition & cover]


def choose_film(container: InputContainer, streams: list[av.VideoStream]) -> av.VideoStream:
    """Choose the largest stream that moves. Frames are counted, since remuxing loses a cover's mark."""
    if len(streams) == 1:
        return streams[0]
    counts: Counter[int] = Counter()
    with suppress(av.FFmpegError):
        for packet in islice(container.demux(*streams), _PACKETS_TO_COUNT):
            counts[packet.stream_index] += bool(packet.size)
    least = max(2, _LEAST_SHARE * max(counts.values(), default=0))
    moving = [stream for stream in streams if counts[stream.index] >= least]
    return max(moving or streams, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
