"""Writing a video that a browser plays: H.264 in MP4, with its index at the front."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

_TIME_BASE = Fraction(1, 90_000)
# FFmpeg's number for BT.601, by which it converts RGB. Untold, a browser assumes another for HD.
_BT601 = 6


def write_video(file: Path, pictures: Iterable[tuple[float, Image.Image]]) -> None:
    """Each picture comes with its time in seconds. All get the size of the first, made even."""
    import av

    with av.open(f"file:{file}", "w", "mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast"})
        stream.pix_fmt = "yuv420p"
        stream.codec_context.colorspace = _BT601
        stream.time_base = stream.codec_context.time_base = _TIME_BASE
        last = -1
        for time, picture in pictures:
            if last < 0:
                stream.width, stream.height = (side + side % 2 for side in picture.size)
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")
            frame.pts = last = max(round(time / _TIME_BASE), last + 1)
            frame.time_base = _TIME_BASE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
