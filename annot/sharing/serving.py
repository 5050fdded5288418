"""A Gradio page that runs a detector on an image."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gradio as gr
from PIL import Image

from annot.images.decoding import ImageError, load_upright
from annot.render.colors import class_colors
from annot.render.drawing import draw_objects
from annot.runtime.ports import LOOPBACK, check_port, free_port
from annot.schema.rows import Annotation
from annot.trainers.prediction.model import Model, ModelName, ensure_model
from annot.trainers.settings import PredictSettings

_DEFAULT_PORT = 7860
_MAX_SHOWN_SIDE = 1200
# The slider's step, and so the lowest score that can be shown.
_SCORE_STEP = 0.01


@dataclass(frozen=True)
class Server:
    url: str
    page: Any = field(repr=False)

    def close(self) -> None:
        self.page.close(verbose=False)


class _Upload(NamedTuple):
    """An image shrunk for the page, its real size, and its predictions from the best down."""

    image: Image.Image
    size_wh: tuple[int, int]
    predictions: list[Annotation]


def serve(model: ModelName | Model, *, port: int | None = None, browser: bool = False) -> Server:
    """Serve the page on loopback, until the server is closed or the process ends."""
    check_port(port)
    page = build_page(model)
    port = port or free_port(_DEFAULT_PORT)
    # The default theme fetches its fonts from Google.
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


def build_page(model: ModelName | Model) -> Any:
    """The model runs once for an image. The slider only draws again."""
    loaded = ensure_model(model, PredictSettings())
    colors = class_colors(loaded.classes)

    start = min(max(round(loaded.threshold, 2), _SCORE_STEP), 1)

    def detect(file: str | None) -> tuple[_Upload | None, str]:
        try:
            return None if file is None else _predict_upload(loaded, file), ""
        except ImageError:
            return None, "<b>That file cannot be read as an image. It may be damaged.</b>"

    def draw(
        upload: _Upload | None, typed: object, captions: bool
    ) -> tuple[Image.Image | None, list[list[Any]]]:
        if upload is None:
            return None, []
        # A number that is being typed can be anything, or nothing.
        threshold = typed if isinstance(typed, int | float) else start
        shown = [each for each in upload.predictions if (each.score or 0) >= threshold]
        rows = [
            [each.label, round(each.score or 0, 3), *map(round, each.box.xyxy)] for each in shown
        ]
        return draw_objects(upload.image, upload.size_wh, shown, colors, captions=captions), rows

    page: Any = gr.Blocks(title="annot", analytics_enabled=False)
    with page:
        state = gr.State()
        with gr.Row():
            gr.Textbox(loaded.name, label="Model", interactive=False)
            gr.Textbox(
                ", ".join(loaded.classes), label="Classes", interactive=False, max_lines=3, scale=3
            )
        with gr.Row():
            source: Any = gr.Image(
                label="Image",
                type="filepath",
                sources=["upload", "clipboard"],
                buttons=["fullscreen"],
            )
            result = gr.Image(
                label="Detections",
                interactive=False,
                elem_id="result",
                buttons=["download", "fullscreen"],
            )
        problem = gr.HTML(elem_id="problem")
        slider: Any = gr.Slider(0, 1, start, step=_SCORE_STEP, label="Threshold")
        captions: Any = gr.Checkbox(True, label="Captions")
        table = gr.Dataframe(
            headers=["class", "score", "x1", "y1", "x2", "y2"], datatype="str", interactive=False
        )
        # Gradio's own checks of these two would fail before `detect` and `draw` are asked.
        source.preprocess = lambda upload: upload.path if upload else None
        slider.preprocess = lambda typed: typed
        shown = [state, slider, captions], [result, table]
        source.change(detect, source, [state, problem]).then(draw, *shown)
        gr.on(
            [slider.change, captions.change],
            draw,
            *shown,
            show_progress="hidden",
            trigger_mode="always_last",
        )
    return page


def _predict_upload(model: Model, file: str) -> _Upload:
    image = load_upright(file)
    detections = model(image, threshold=_SCORE_STEP)
    image.thumbnail((_MAX_SHOWN_SIDE, _MAX_SHOWN_SIDE))
    return _Upload(image, detections.size_wh, detections.annotations)
