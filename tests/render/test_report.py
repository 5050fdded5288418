from dataclasses import replace
from pathlib import Path

import pytest

import annot
from annot import Annotation, Box
from tests.support import cli, one_image, put

NASTY = "<script>document.title='x'</script>$\\bad$"


@pytest.mark.parametrize("width", [1400, 380])
def test_the_page_stands_alone_and_fits_the_window(page, width):
    truth = [Annotation(NASTY, Box(20, 30, 80, 70)), Annotation("猫", Box(100, 10, 150, 90))]
    annot.write(one_image(*truth), "truth", "coco")
    annot.write(one_image(replace(truth[1], label=NASTY, score=0.9)), "predictions", "coco")
    for _ in range(2):
        cli("eval", "truth", "predictions", "--against", "truth", "--html", "report.html")
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(Path("report.html").resolve().as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.title() == "Evaluation"
    assert f"predicted: {NASTY} 0.90" in page.inner_text("body")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_someone_elses_page_is_not_replaced(small):
    with pytest.raises(annot.OutputError):
        annot.report(annot.evaluate(small, small)).save(put("index.html", "<p>mine</p>"))


@pytest.mark.parametrize("width", [1400, 380])
def test_the_dataset_report_pictures_its_findings(page, width):
    annot.write(
        one_image(Annotation(NASTY, Box(20, 30, 280, 70)), Annotation("fox", Box(5, 5, 5, 5))),
        "data",
        "coco",
    )
    cli("inspect", "data", "--html", "report.html")
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(Path("report.html").resolve().as_uri())
    assert (page.title(), NASTY in page.inner_text("table")) == ("Dataset", True)
    assert page.get_by_alt_text("box without area").evaluate("image => image.naturalWidth") > 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_results_show_themselves_in_a_notebook_with_names_as_text(faulty_labels, run):
    _, faulty, predictions = (annot.remap(each, rename={"owl": "<i>owl"}) for each in faulty_labels)
    stacked = faulty.with_annotations(x1=faulty.boxes("xyxy")[:, 2])
    for result in (
        faulty,
        annot.check(stacked),
        annot.evaluate(faulty, predictions),
        annot.audit(faulty, predictions),
    ):
        shown = result._repr_html_()
        assert "<table" in shown and "<i>" not in shown
        assert "&lt;i&gt;owl" in shown or "zero-area" in shown
    assert "AP50" in run._repr_html_() and "data:image/png" in run._repr_html_()
