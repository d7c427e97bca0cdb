"""One running time for a stream whose clock jumps, as in joined recordings and broadcasts.

The ffmpeg program mends such timestamps as it reads, but its libraries do not, and their seeking is then lost. So this
follows the program's rule, and notes where each key frame is, in order to seek by bytes.
"""

import bisect
import os
import threading
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple, TypeAlias

import av
from cachetools import LRUCache

from askrank.media.joints import Gap

Packet: TypeAlias = "av.Packet[av.VideoStream]"

# Seconds by which a timestamp may be off before it counts as a jump. These are ffmpeg's.
_FURTHEST_AHEAD = 10.0
_FURTHEST_BACK = 0.1
_USUAL_FRAME_SECONDS = 0.04


class SeekPoint(NamedTuple):
    """A key frame. The stamps are mended ones, in the stream's time base."""

    pts: int
    dts: int
    position: int
    """In bytes."""


class Timeline:
    """The seek points of one file, as far as it has been read. Threads may share it."""

    def __init__(self) -> None:
        self._points: list[SeekPoint] = []
        self._jumps: set[Gap] = set()
        self._lock = threading.Lock()

    def point_before(self, stamp: int) -> SeekPoint | None:
        """The last known key frame that is shown no later than `stamp`."""
        with self._lock:
            count = bisect.bisect_right(self._points, stamp, key=lambda point: point.pts)
            return self._points[count - 1] if count else None

    def jumps(self) -> list[Gap]:
        """Where in the file the clock has been seen to jump."""
        with self._lock:
            return sorted(self._jumps)

    def mend(self, packets: Iterable[Packet], tick: float, start: SeekPoint | None = None) -> Iterator[Packet]:
        """Restamp packets that begin at `start`, or at the top of the file. `tick` is the time base in seconds."""
        offset = position = 0
        previous: int | None = None
        expected = start.dts if start else 0
        for packet in packets:
            stated = packet.pts if packet.dts is None else packet.dts
            delay = _delay(packet, tick)
            if stated is None:
                stated = expected - offset
            elif previous is None:
                offset = start.dts - stated if start else 0
            elif not previous - _FURTHEST_BACK / tick <= stated + offset <= expected + _FURTHEST_AHEAD / tick:
                offset = expected - stated
                with self._lock:
                    self._jumps.add(Gap(position + 1, packet.pos or position))
            position = packet.pos or position
            previous = stated + offset
            expected = previous + (packet.duration or round(_USUAL_FRAME_SECONDS / tick))
            packet.dts, packet.pts = previous, previous + delay
            if packet.is_keyframe and packet.pos is not None:
                self._note(SeekPoint(previous + delay, previous, packet.pos))
            yield packet

    def _note(self, point: SeekPoint) -> None:
        with self._lock:
            last = self._points[-1] if self._points else None
            if last is None or (point.position > last.position and point.pts > last.pts):
                self._points.append(point)


def _delay(packet: Packet, tick: float) -> int:
    """Find the ticks from decoding to showing. FFmpeg may infer them wrongly, from beyond a jump."""
    if packet.pts is None or packet.dts is None:
        return 0
    delay = packet.pts - packet.dts
    return delay if 0 <= delay <= _FURTHEST_AHEAD / tick else 0


_timelines: LRUCache[tuple[int, ...], Timeline] = LRUCache(64)
_lock = threading.Lock()


def timeline_of(file: BinaryIO) -> Timeline:
    """The timeline that earlier reads of this file have left, if it is on disk and has not changed."""
    try:
        status = os.fstat(file.fileno())
    except OSError:
        return Timeline()
    identity = (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    with _lock:
        return _timelines.setdefault(identity, Timeline())
