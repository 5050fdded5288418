"""Small videos whose every frame is known."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

RATE = 10


def numbered_picture(number, size=(96, 64)):
    """Grey by its number, with a white mark in its top left corner."""
    image = Image.new("RGB", size, (4 * number % 200,) * 3)
    image.paste("white", (0, 0, 16, 16))
    return image


def number_of(image):
    return round(image.getpixel((image.width // 2, image.height // 2))[1] / 4)


def video(path, pictures=30, codec="libx264", *, rotation=0, times=None, aspect=None, options=None):
    """`pictures` are images, or a count of numbered ones. Each tenth is a key frame."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(pictures, int):
        pictures = map(numbered_picture, range(pictures))
    with av.open(str(path.absolute()), "w", options=options) as container:
        stream = container.add_stream(
            codec, rate=RATE, options={} if codec == "mjpeg" else {"crf": "10"}
        )
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        stream.codec_context.gop_size = RATE
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        if rotation:
            stream.set_display_rotation(rotation)
        for number, picture in enumerate(pictures):
            if not number:
                stream.codec_context.width, stream.codec_context.height = picture.size
            frame = av.VideoFrame.from_ndarray(np.asarray(picture), format="rgb24")
            if times:
                frame.pts, frame.time_base = round(1000 * times[number]), Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


def cut_short(path, share=0.6):
    content = path.read_bytes()
    path.write_bytes(content[: int(share * len(content))])
    return path
