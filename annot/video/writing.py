"""Writing a video that a browser plays: H.264 in MP4, with its index at the front."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import numpy as np
from PIL import Image

_TIME_BASE = Fraction(1, 90_000)
# FFmpeg's numbers for BT.709, for sRGB's curve and for limited range. Untold, a browser guesses.
_BT709, _SRGB, _LIMITED = 1, 13, 1


def write_video(file: Path, pictures: Iterable[tuple[float, Image.Image]]) -> None:
    """Each picture comes with its time in seconds. All get the size of the first, made even."""
    import av

    with av.open(f"file:{file}", "w", "mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast"})
        codec = stream.codec_context
        codec.pix_fmt, codec.color_range = "yuv420p", _LIMITED
        codec.colorspace, codec.color_primaries, codec.color_trc = _BT709, _BT709, _SRGB
        stream.time_base = codec.time_base = _TIME_BASE
        converter = av.video.reformatter.VideoReformatter()
        last = -1
        for time, picture in pictures:
            if last < 0:
                codec.width, codec.height = (side + side % 2 for side in picture.size)
            rgb = av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")
            frame = converter.reformat(
                rgb,
                codec.width,
                codec.height,
                codec.pix_fmt,
                dst_colorspace="ITU709",
                dst_color_range=_LIMITED,
            )
            frame.pts = last = max(round(time / _TIME_BASE), last + 1)
            frame.time_base = _TIME_BASE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
