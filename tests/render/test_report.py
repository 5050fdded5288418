import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import cli, cli_json, one_image, picture, put, voc_object, voc_xml

NASTY = "</script><script>document.title='x'</script>$\\bad$"


@pytest.fixture
def show(page):
    """Opens a page, which must need no other file and raise no error."""
    problems = []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on(
        "request",
        lambda request: (
            request.is_navigation_request()
            or request.url.startswith("data:")
            or problems.append(request.url)
        ),
    )
    yield lambda file: page.goto(Path(file).resolve().as_uri())
    assert problems == []


def fits_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    return page.evaluate("document.documentElement.scrollWidth") <= 390


def table(page, selector):
    rows = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"{selector} tbody tr").evaluate_all(rows)


def all_figures(page):
    if page.is_visible("#all"):
        page.click("#all")
    return page.locator("#gallery figure")


def busy_scenes(images=12, classes=4):
    """Labels, and predictions with mistakes of every kind and with equal scores."""
    rng = np.random.default_rng(0)
    file, truth, found = picture("busy.jpg"), [], []
    for number in range(images):
        corners = rng.random((6, 2)) * [150, 60]
        labels = [
            Annotation(f"c{rng.integers(classes)}", Box(*at, *(at + 35)), crowd=rng.random() < 0.05)
            for at in corners
        ]
        guesses = [
            Annotation(
                each.label if rng.random() < 0.7 else f"c{rng.integers(classes + 1)}",
                Box(*(each.box.xyxy + np.tile(rng.normal(0, rng.choice([2, 12]), 2), 2))),
                score=rng.integers(1, 20) / 20,
            )
            for each in labels * 2
        ]
        truth.append(Sample(f"{number}.jpg", 200, 100, labels, file=file))
        found.append(replace(truth[-1], annotations=guesses))
    return Dataset.from_samples(truth), Dataset.from_samples(found)


def test_every_figure_follows_the_slider_as_eval_gives_it(page, show):
    truth, found = busy_scenes()
    evaluation = annot.evaluate(truth, found)
    annot.report(evaluation).save("page.html")
    show("page.html")
    for threshold in (0.05, 0.5, 0.83, None):
        if threshold:
            page.locator("#slider").fill(str(threshold))
        else:
            page.click("#recommended")
        result = annot.evaluate(truth, found, threshold=threshold).to_dict()
        for name in ("precision", "recall", "F1"):
            assert float(page.inner_text(f"#total-{name}")) == pytest.approx(result[name], abs=6e-4)
        kinds = {
            row[0].split(" A ")[0].split(" The ")[0]: int(row[1]) for row in table(page, "#kinds")
        }
        assert kinds == {kind.replace("_", " "): n for kind, n in result["errors"].items()}
        by_class = {each["name"]: sum(each["errors"].values()) for each in result["classes"]}
        assert {row[0]: int(row[1]) for row in table(page, "#classes")} == by_class
        order = [*np.argsort(list(by_class)), -1]
        matrix = np.array(result["confusion_matrix"])[np.ix_(order, order)]
        assert [
            [int(cell or 0) for cell in row[1:]] for row in table(page, "#matrix")
        ] == matrix.tolist()
    assert all(annot.evaluate(truth, found, threshold=0.05).errors.values())
    for cell in page.locator("#matrix button").all()[::3]:
        cell.click()
        assert all_figures(page).count() == int(cell.inner_text())
    page.get_by_role("button", name="background").click()
    scores = [
        float(re.search(r"\d\.\d\d", each)[0]) for each in all_figures(page).all_inner_texts()
    ]
    assert (len(scores), scores) == (result["errors"]["background"], sorted(scores, reverse=True))
    page.locator("#classes").get_by_role("button", name="mistakes").click()
    assert [int(row[1]) for row in table(page, "#classes")] == sorted(
        by_class.values(), reverse=True
    )


def test_all_mistakes_of_a_class_are_reached_on_real_data(page, show, shared):
    folder = shared / "data/voc100-multiformat"
    inputs = folder / "gts/coco_format_v1", folder / "dets", "--image-dir", folder / "images"
    result = cli_json("eval", *inputs, "--html", "page.html")
    (expected,) = (sum(c["errors"].values()) for c in result["classes"] if c["name"] == "chair")
    show("page.html")
    assert all_figures(page).count() == sum(result["errors"].values()) == 261
    page.locator("#classes").get_by_role("button", name="chair").click()
    assert all_figures(page).count() == expected > 24
    page.locator("#gallery button").first.click()
    for number in range(1, expected + 1):
        assert f"({number} of {expected})" in page.inner_text("#viewer-title")
        assert "chair" in page.inner_text("#viewer-text")
        assert page.locator("#viewer image").count()
        page.keyboard.press("ArrowRight")
    assert fits_a_phone(page)


def test_a_page_with_too_many_mistakes_says_so_and_keeps_every_class(page, show, monkeypatch):
    for name, value in (("MAX_PICTURED", 6), ("_MIN_IMAGES", 0), ("_MAX_OTHER_BOXES", 0)):
        monkeypatch.setattr(f"annot.render.evaluation_report.{name}", value)
    evaluation = annot.evaluate(*busy_scenes(), threshold=0.3)
    annot.report(evaluation).save("page.html")
    show("page.html")
    total = sum(evaluation.errors.values())
    assert f"There are {total} mistakes" in page.inner_text("#mistakes")
    assert f"{total - all_figures(page).count()} of them are not in this file" in page.inner_text(
        "#shown"
    )
    for name in evaluation.aligned.truth.class_names:
        page.select_option("#class", label=name)
        assert all_figures(page).count()


def test_with_many_classes_the_matrix_is_a_list_that_drops_nothing(page, show):
    evaluation = annot.evaluate(*busy_scenes(30, classes=300))
    annot.report(evaluation).save("page.html")
    show("page.html")
    counts = [int(row[2]) for row in table(page, "#cells")]
    matrix = evaluation.confusion_matrix
    assert counts == sorted(matrix[matrix > 0].tolist(), reverse=True)


def test_pictures_keep_to_their_bytes_and_a_small_object_keeps_its_pixels():
    from PIL import Image

    from annot.render.pictures import page_images

    Image.effect_noise((3000, 2000), 90).save("noise.jpg")
    dataset = Dataset.from_samples(
        Sample(f"{n}.jpg", 3000, 2000, file="noise.jpg") for n in range(3)
    )
    window = np.array([100.0, 200, 160, 260])
    images = page_images(dataset, {0: [window], 1: [], 2: []}, 60_000)
    assert 20_000 < sum(len(uri) for each in images.values() for uri, _ in each["layers"]) <= 60_000
    assert [place for _, place in images[0]["layers"]] == [[0, 0, 3000, 2000], window.tolist()]


def test_a_page_names_what_it_compares_and_repeats_the_terminals_warnings(page, show):
    truth = [Annotation(NASTY, Box(20, 30, 80, 70)), Annotation("猫", Box(100, 10, 150, 90))]
    annot.write(one_image(*truth, Annotation("猫", Box(5, 5, 5, 5))), "truth", "coco")
    annot.write(one_image(replace(truth[1], label=NASTY, score=0.9)), "old", "coco")
    annot.write(one_image(*(replace(each, score=0.9) for each in truth)), "new", "coco")
    for _ in range(2):
        printed = cli("eval", "truth", "old", "--against", "new", "--html", "report.html")
    show("report.html")
    warnings = [line.removeprefix("warning: ") for line in printed.stderr.splitlines()]
    assert any("zero area" in each for each in warnings)
    assert set(page.locator("#warnings li").all_inner_texts()) >= {
        *warnings,
        "No prediction scores under 0.90. AP usually counts them from 0.001.",
    }
    assert (page.title(), "1 image of truth" in page.inner_text("body")) == (
        "Evaluation of old",
        True,
    )
    assert "new is better than old" in page.inner_text("#comparison")
    assert {row[0] for row in table(page, "#changed-classes")} == {NASTY, "猫"}
    page.locator("#changes button").click()
    assert re.search(r"(?s)old: 3 mistakes.*new: 1 mistake", page.inner_text("#viewer"))
    page.keyboard.press("Escape")
    page.locator("#gallery button").first.click()
    captions = page.locator("#viewer .scene span").all_text_contents()
    assert captions == ["true: 猫", f"predicted: {NASTY} 0.90"]
    assert fits_a_phone(page)


def test_someone_elses_page_is_not_replaced(small):
    with pytest.raises(annot.OutputError):
        annot.report(annot.evaluate(small, small)).save(put("index.html", "<p>mine</p>"))


def test_the_dataset_page_lists_every_finding_with_its_file(page, show, monkeypatch):
    monkeypatch.setattr("annot.render.dataset_report.MAX_PICTURED", 10)
    flat = [voc_object(box=(x, 5, x, 50)) for x in range(10, 130, 10)]
    put("data/a.xml", voc_xml(*flat, voc_object(NASTY.replace("<", "&lt;"))))
    picture("data/a.jpg")
    cli("inspect", "data", "--html", "report.html")
    findings = annot.check("data").findings
    show("report.html")
    assert sum(int(row[2]) for row in table(page, "#findings")) == len(findings)
    listed = page.inner_text("#finding-zero-area")
    lines = [each.line for each in findings if each.code == "zero-area"]
    assert (len(lines), re.findall(r"a\.xml:(\d+)", listed)) == (12, list(map(str, lines)))
    assert (page.title(), NASTY in page.inner_text("#classes")) == ("Dataset", True)
    page.locator("#finding-zero-area figure button").first.click()
    assert page.locator("#viewer .scene").bounding_box()["width"] > 1000
    assert page.locator("#viewer image").count()
    assert fits_a_phone(page)


def test_the_dataset_page_takes_the_flags_of_a_grid_and_writes_none():
    annot.write(
        busy_scenes()[0]
        .select_images(range(12))
        .map(lambda s: replace(s, annotations=s.annotations[:1])),
        "data",
        "annot",
    )

    def samples(*flags):
        cli("inspect", "data", "--html", "page.html", *flags)
        return re.findall(
            r'"Samples"><figcaption>(.*?)<', Path("page.html").read_text(encoding="utf-8")
        )

    first = samples("--samples", 3)
    assert (len(first), first == samples("--samples", 3, "--seed", 1)) == (3, False)
    with_class = {each.path for each in annot.read("data") if each.annotations[0].label == "c1"}
    assert set(samples("--class", "c1", "--palette", "c1=#123456")) == with_class
    assert "background: #123456" in Path("page.html").read_text(encoding="utf-8")
    assert samples("--predictions", "data") == ["Samples"]
    assert not Path("grid.png").exists()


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
