"""A Gradio page that runs a detector on an image."""

import os
from dataclasses import dataclass, field
from typing import Any

import gradio as gr
from PIL import Image

from annot.images.decoding import ImageError, load_upright
from annot.render.colors import class_colors
from annot.render.drawing import draw_objects
from annot.runs import Run
from annot.runtime.ports import LOOPBACK, free_port
from annot.schema.dataset import Dataset
from annot.schema.rows import Annotation, Sample
from annot.trainers.models import loading
from annot.trainers.prediction.detections import USUAL_THRESHOLD, as_dataset
from annot.trainers.prediction.inference import detect_images, readied
from annot.trainers.settings import PredictSettings

_USUAL_PORT = 7860
_SHOWN_SIDE = 1200
Detected = tuple[Image.Image, tuple[int, int], list[Annotation]] | None


@dataclass(frozen=True)
class Server:
    url: str
    page: Any = field(repr=False)

    def close(self) -> None:
        self.page.close(verbose=False)


def build_page(model: str | os.PathLike[str]) -> Any:
    """The model runs once for an image. The slider only draws again."""
    detector = loading.load(model)
    settings = readied(detector, PredictSettings())
    colors = class_colors(detector.card.classes)

    def detect(file: str | None) -> Detected:
        if file is None:
            return None
        try:
            image = load_upright(file)
        except ImageError:
            raise gr.Error("That file is not a readable image.") from None
        size, found = image.size, detect_images(detector, iter([(0, image)]), settings)[0]
        sample = as_dataset(
            Dataset.from_samples([Sample("image", *size)]), [found], detector.card, 0.01
        )[0]
        image.thumbnail((_SHOWN_SIDE, _SHOWN_SIDE))
        return image, size, sorted(sample.annotations, key=lambda each: -(each.score or 0))

    def draw(detected: Detected, threshold: float) -> tuple[Image.Image | None, list[list[Any]]]:
        if detected is None:
            return None, []
        image, size, objects = detected
        shown = [each for each in objects if (each.score or 0) >= threshold]
        rows = [
            [each.label, round(each.score or 0, 3), *map(round, each.box.xyxy)] for each in shown
        ]
        return draw_objects(image, size, shown, colors), rows

    page: Any = gr.Blocks(title="annot", analytics_enabled=False)
    with page:
        state = gr.State()
        with gr.Row():
            source: Any = gr.Image(
                label="Image", type="filepath", image_mode=None, sources=["upload", "clipboard"]
            )
            result = gr.Image(label="Detections", interactive=False, elem_id="result")
        start = round(detector.card.threshold or USUAL_THRESHOLD, 2)
        slider: Any = gr.Slider(0.01, 1, min(max(start, 0.01), 1), step=0.01, label="Threshold")
        table = gr.Dataframe(
            headers=["class", "score", "x1", "y1", "x2", "y2"], datatype="str", interactive=False
        )
        source.change(detect, source, state).then(draw, [state, slider], [result, table])
        slider.change(
            draw,
            [state, slider],
            [result, table],
            show_progress="hidden",
            trigger_mode="always_last",
        )
    return page


def serve(
    model: str | os.PathLike[str] | Run, *, port: int | None = None, browser: bool = False
) -> Server:
    """Serve the page on loopback, until the server is closed or the process ends."""
    page, port = (
        build_page(model.run if isinstance(model, Run) else model),
        port or free_port(_USUAL_PORT),
    )
    # The usual theme fetches its fonts from Google.
    theme = gr.themes.Default(font=["system-ui", "sans-serif"], font_mono=["monospace"])
    page.launch(
        server_name=LOOPBACK,
        server_port=port,
        share=False,
        inbrowser=browser,
        prevent_thread_lock=True,
        quiet=True,
        theme=theme,
        footer_links=[],
        ssr_mode=False,
    )
    return Server(f"http://{LOOPBACK}:{port}", page)
