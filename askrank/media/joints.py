"""Notice a joined recording of which FFmpeg's libraries would read only a part.

They follow one stream with one decoder. So a part with another codec decodes to nothing, and a part in another program
is never seen. Opening the file afresh at a joint shows what really comes next.
"""

import sys
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import BinaryIO, NamedTuple

import av

from askrank.media.streams import video_streams
from askrank.values.errors import MediaError

JOINABLE_FORMATS = ("mpeg", "mpegts")

_PROBE_PACKETS = 25
"""About a second. In a broadcast of several channels, each has a packet among so many."""
_SAME_DECODER = {"mpeg1video": "mpeg2video"}


class Gap(NamedTuple):
    """Bytes of a file in which no packet of the film begins."""

    start: int
    stop: int


def possible_joints(positions: Sequence[int], jumps: Iterable[Gap], *, from_top: bool, to_end: bool) -> list[Gap]:
    """List where another recording may begin, given the positions of a run of the film's packets."""
    if not positions:
        return []
    gaps = [gap for gap in jumps if positions[0] <= gap.stop <= positions[-1]]
    # The codec may change with no jump, so each stretch between jumps is also tried near its end.
    stretch_ends = [bisect_left(positions, gap.stop) for gap in gaps] + [len(positions)]
    for end in stretch_ends:
        position = positions[max(end - 2 * _PROBE_PACKETS, 0)]
        gaps.append(Gap(position, position))
    if from_top:
        gaps.append(Gap(0, positions[0]))
    if to_end:
        gaps.append(Gap(positions[-1] + 1, sys.maxsize))
    return gaps


def refuse_unlike_parts(file: BinaryIO, format_name: str, codec: str, gaps: Iterable[Gap]) -> None:
    """Raise `MediaError` if what follows any of these gaps is video that is not the film's."""
    position = file.tell()
    try:
        if any(_begins_other_video(file, format_name, codec, gap) for gap in gaps):
            raise MediaError(
                "it joins recordings that differ in codec or program, so only a part of it can be read: "
                "keep them as separate files"
            )
    finally:
        file.seek(position)


def refuse_restart(key_times: list[float]) -> None:
    """Raise `MediaError` if the key frames' times go back, in a format whose seeking cannot follow that."""
    if key_times != sorted(key_times):
        raise MediaError("its clock starts again, as when files are joined end to end: join them with ffmpeg")


def _begins_other_video(file: BinaryIO, format_name: str, codec: str, gap: Gap) -> bool:
    """Whether a second of video from the start of the gap holds no packet of the film."""
    file.seek(0)
    options = {"skip_initial_bytes": str(gap.start)}
    foreign = position = 0
    with suppress(av.FFmpegError), av.open(file, "r", format=format_name, container_options=options) as container:
        streams = video_streams(container)
        codecs = {stream.index: _decoder_of(stream.codec_context.name) for stream in streams}
        packets = (packet for packet in container.demux(*streams) if packet.size and packet.stream_index in codecs)
        for packet in islice(packets, _PROBE_PACKETS if streams else 0):
            position = packet.pos or position
            if position >= gap.stop and codecs[packet.stream_index] == _decoder_of(codec):
                return False
            foreign += 1
    return foreign == _PROBE_PACKETS


def _decoder_of(codec: str) -> str:
    return _SAME_DECODER.get(codec, codec)
