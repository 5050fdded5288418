import re
from pathlib import Path

import numpy as np
import pytest

import annot
from annot.cli import review
from annot.runtime.ports import free_port
from annot.trainers.embeddings.checkpoint import downloaded_embedder
from annot.trainers.embeddings.embedder import Embedder
from tests import tiny
from tests.scenes import kinds, scenes
from tests.support import cli


@pytest.fixture
def viewer(fiftyone):
    return annot.view(scenes("photos", sea=8, grass=6, sand=6), app=False)


def test_similar_images_and_objects_are_found_with_real_weights(fiftyone, dinov2):
    dataset = annot.view(
        scenes("photos", sea=8, grass=6, sand=6), app=False, embeddings=True
    ).dataset
    sand = dataset.match({"image": "sand0.png"}).first()
    similar = dataset.sort_by_similarity(sand.id, k=4, brain_key="similar_images")
    assert kinds(similar.values("image")) == ["sand"] * 4
    stone = sand.ground_truth.detections[0].id
    patches = dataset.to_patches("ground_truth")
    similar = patches.sort_by_similarity(stone, k=4, brain_key="similar_objects")
    assert similar.values("ground_truth.label") == ["stone"] * 4
    assert annot.pull(dataset.name).changes == []


def test_the_plot_keeps_kinds_together_beyond_the_points_laid_out(viewer, monkeypatch):
    monkeypatch.setattr("annot.viewer.embeddings._MAX_LAID_OUT", 14)
    viewer.add_embeddings(tiny.dinov2("model"))
    plot = viewer.dataset.load_brain_results("images")
    names = np.array(kinds(viewer.dataset[key].image for key in plot.sample_ids))
    distances = np.linalg.norm(plot.points[:, None] - plot.points, axis=2) + np.diag([np.inf] * 20)
    assert (names[distances.argmin(axis=1)] == names).all()


def test_embeddings_are_made_again_only_after_an_edit(viewer):
    model, dataset = tiny.dinov2("model"), viewer.dataset

    def made_at():
        viewer.add_embeddings(model)
        return [dataset.get_brain_info(key).timestamp for key in ("images", "objects")]

    first = made_at()
    assert made_at() == first
    sample = dataset.first()
    sample.ground_truth.detections[0].bounding_box = [0.5, 0.5, 0, 0]
    sample.save()
    images, objects = made_at()
    assert (images == first[0], objects == first[1]) == (True, False)
    assert len(dataset.load_brain_results("objects").points) == 19


def test_the_plot_and_the_search_work_in_the_app(fiftyone, page):
    page.set_viewport_size({"width": 2200, "height": 950})  # for all buttons beside a panel
    viewer = annot.view(scenes("photos", sea=20, grass=6, sand=6), browser=False, port=free_port())
    try:
        viewer.add_embeddings(tiny.dinov2("model"))
        page.goto(viewer.url)
        page.get_by_text("32 samples").first.wait_for(timeout=90_000)
        page.get_by_text("Dismiss").click()
        page.locator("[data-cy=new-panel-btn]").first.click()
        page.get_by_text("Embeddings", exact=True).first.click()
        page.get_by_text("objects", exact=True).click()
        page.get_by_text("32 points").wait_for()

        page.locator("[data-cy=looker]").first.hover()
        page.locator("[data-cy=looker]").first.click(position={"x": 19, "y": 19})
        page.locator("[data-cy=action-sort-by-similarity]").click()
        page.get_by_text("Show similar samples").click()
        page.get_by_text("25 results").wait_for(timeout=60_000)
        page.get_by_label("Show results").click(force=True)  # its card is marked as disabled
        page.get_by_text(re.compile(r"^25 samples")).first.wait_for(timeout=60_000)
    finally:
        viewer.session.close()


@pytest.mark.parametrize("downloaded", [True, False])
def test_the_command_adds_them_unasked_only_without_a_download(fiftyone, downloaded, monkeypatch):
    annot.write(scenes("photos", sea=5), "data", "coco")
    model = tiny.dinov2("model") if downloaded else None
    monkeypatch.setattr(review, "downloaded_embedder", lambda: model)
    monkeypatch.setattr(review, "wait_for_interrupt", lambda close, work: (work(), close()))
    printed = cli(
        "view", "data", "--name", name := f"unasked-{downloaded}", "--port", free_port()
    ).stderr
    assert len(fiftyone.load_dataset(name).list_brain_runs()) == 4 * downloaded
    assert ("--embeddings adds" in printed) != downloaded


def test_the_downloaded_checkpoint_is_found(dinov2):
    Embedder(dinov2)
    assert Path(downloaded_embedder(), "config.json").is_file()
