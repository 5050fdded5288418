"""A video's frames, upright and in order, with what is damaged counted and passed over."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

from PIL import Image

from annot.duplicates.related import frame_name
from annot.errors import DataError, require_extra
from annot.notes import Note, Notes, loss
from annot.runtime.progress import track
from annot.video.files import Video

if TYPE_CHECKING:
    import av
    from av.container import InputContainer

_NOT_READ = loss("video-not-read", "video", "that cannot be read left out")
_CUT_SHORT = loss("video-cut-short", "video", "cut short, and read as far as it goes")
_SKIPPED = loss("frame-not-read", "frame", "that cannot be decoded left out")
_PATCHED = Note("frame-damaged", "frame", "damaged, and filled in by the decoder")

# FFmpeg goes by a file's content. A playlist under a video's name could lead it to other files,
# or to the network.
_OPTIONS = {
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg,h264,hevc,gif",
    "protocol_whitelist": "file",
}
# A video may end this many seconds before its header says that it does.
_END_TOLERANCE = 0.25
_DEFAULT_RATE = 25
# By the degrees, counterclockwise, that a player turns the stored picture.
_TO_UPRIGHT = {
    90: Image.Transpose.ROTATE_90,
    180: Image.Transpose.ROTATE_180,
    270: Image.Transpose.ROTATE_270,
}


@dataclass(frozen=True)
class Frame:
    """`index` counts from 0, and `time` is in seconds from the start of the video."""

    video: Video
    index: int
    time: float
    _decoded: av.VideoFrame = field(repr=False)
    _pixel_aspect: float = field(repr=False)

    @property
    def name(self) -> str:
        """That of its file, if `annot frames` takes it."""
        return f"{frame_name(self.video.name, self.index, self.time)}.jpg"

    @cached_property
    def image(self) -> Image.Image:
        """RGB, as a player shows it: upright, and with square pixels."""
        width = round(self._decoded.width * self._pixel_aspect)
        rgb = self._decoded.to_ndarray(width=width, format="rgb24", interpolation="BICUBIC")
        image, degrees = Image.fromarray(rgb), self._decoded.rotation % 360
        return image.transpose(_TO_UPRIGHT[degrees]) if degrees in _TO_UPRIGHT else image


def read_frames(videos: Iterable[Video], notes: Notes) -> Iterator[Frame]:
    """Those of one video after another. It raises a `DataError` if there is no frame at all."""
    require_extra("video")
    found_any = False
    for video in videos:
        for frame in _frames_of(video, notes):
            found_any = True
            yield frame
    if not found_any:
        raise DataError("Not one frame can be read.", notes.findings())


def _frames_of(video: Video, notes: Notes) -> Iterator[Frame]:
    import av

    try:
        container = av.open(f"file:{os.path.abspath(video.file)}", options=_OPTIONS)
    except av.FFmpegError as error:
        detail = f"{error.strerror}. It is not a video, or its recording or copying did not finish"
        notes.add(_NOT_READ, str(video.file), detail=detail)
        return
    with container:
        if best := container.streams.best("video"):
            reader = _Reader(video, container, cast("av.VideoStream", best), notes)
            yield from track(reader.frames(), f"Reading {video.file.name}", best.frames)
        else:
            notes.add(_NOT_READ, str(video.file), detail="it has no picture")


class _Reader:
    def __init__(
        self, video: Video, container: InputContainer, stream: av.VideoStream, notes: Notes
    ) -> None:
        self._video, self._container, self._stream, self._notes = video, container, stream, notes
        self._file = str(video.file)
        self._rate = float(stream.guessed_rate or _DEFAULT_RATE)
        self._read_until = 0.0
        self._index = 0

    def frames(self) -> Iterator[Frame]:
        stream = self._stream
        aspect = float(stream.sample_aspect_ratio or 1)
        start = float((stream.start_time or 0) * (stream.time_base or 0))
        time = None
        for decoded in self._decoded():
            earlier, time = time, None if decoded.time is None else decoded.time - start
            if time is None or (earlier is not None and time <= earlier):
                time = 0.0 if earlier is None else earlier + 1 / self._rate
            if decoded.is_corrupt:
                self._notes.add(_PATCHED, self._file, detail=f"at {time:.2f} s")
            yield Frame(self._video, self._index, max(time, 0), decoded, aspect)
            self._index += 1
        stated = self._stated_seconds()
        if time is None:
            self._notes.add(_NOT_READ, self._file, detail="none of its frames can be decoded")
        elif self._read_until < stated - _END_TOLERANCE - 1 / self._rate:
            self._notes.add(_CUT_SHORT, self._file, detail=f"{time:.1f} of {stated:.1f} s")

    def _decoded(self) -> Iterator[av.VideoFrame]:
        import av

        for packet in self._packets():
            try:
                yield from self._stream.decode(packet)
            except av.FFmpegError:
                self._notes.add(_SKIPPED, self._file, detail=f"at about {self._read_until:.1f} s")
                self._index += 1

    def _packets(self) -> Iterator[Any]:
        """The video's, and then None, which draws the last frames out of the decoder."""
        import av

        start = (self._container.start_time or 0) / av.time_base
        try:
            for packet in self._container.demux():  # the sound counts towards the stated length
                if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = float((stamp + (packet.duration or 0)) * packet.time_base)
                    self._read_until = max(self._read_until, end - start)
                if packet.size and packet.stream_index == self._stream.index:
                    yield packet
        except av.FFmpegError as error:
            self._notes.add(
                _CUT_SHORT, self._file, detail=f"{error.strerror} at {self._read_until:.1f} s"
            )
            self._read_until = self._stated_seconds()
        yield None

    def _stated_seconds(self) -> float:
        import av

        if self._container.format.name == "avi":  # FFmpeg shortens its duration to fit the file
            return self._stream.frames * float(self._stream.time_base or 0)
        return (self._container.duration or 0) / av.time_base
