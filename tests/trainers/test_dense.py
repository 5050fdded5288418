"""The head on frozen DINOv2 features: what it learns, and how it gets its crops."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import annot
from annot import Annotation, Box, Category, Dataset, Sample
from annot.feature_cache import FeatureCache
from annot.trainers.data import crops
from annot.trainers.data.batches import BatchLoader, ImageKey
from annot.trainers.data.views import Views
from annot.trainers.models import loading
from annot.trainers.models.base import Target
from annot.trainers.models.dense.head import PatchHead, Proposals, cell_centres
from annot.trainers.models.dense.loss import proposal_loss, refiner_loss
from annot.trainers.models.dense.refiner import Refined
from annot.trainers.models.dense.suppression import detections_of
from annot.trainers.settings import TrainSettings
from annot.trainers.training import feature_feed, setup
from annot.trainers.training.muon import MuonAdamW
from annot.trainers.training.schedule import LoopState
from annot.trainers.training.step import Engine
from tests import tiny
from tests.support import cli, cli_json
from tests.trainers.test_devices import stop_after


@pytest.fixture
def dense(monkeypatch):
    return tiny.untrained("dinov2", monkeypatch) | {"device": "cpu"}


def feed_of(dataset, **settings):
    return setup.feed_for(setup.start_engine(TrainSettings(**settings), dataset), dataset)


def red_box(pixels):
    ys, xs = np.nonzero(pixels[0].int().numpy() - pixels[2].numpy() > 45)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


def dots(name, size, centres, radius, split):
    image = Image.new("RGB", size, (200, 200, 200))
    boxes = [(x - radius, y - radius, x + radius, y + radius) for x, y in centres]
    for box in boxes:
        image.paste(tiny.COLORS["red"], box)
    image.save(name)
    annotations = [Annotation("red", Box(*box)) for box in boxes]
    return Sample(name, *size, annotations, split=split, file=name)


@pytest.mark.learning
def test_it_is_the_default_on_a_cpu_and_learns_from_published_weights(blocks, dinov2, monkeypatch):
    monkeypatch.delenv("ANNOT_MODEL", raising=False)
    annot.write(blocks, "data", "coco")
    result = cli(
        "train", "data", "--epochs", 150, "--batch-size", 6, "--image-size", 168, "--device", "cpu"
    )
    run = annot.runs.open_run("run")
    assert (run.model, run.settings["model"]) == ("dinov2", "dinov2")
    assert run.metrics["AP50"] > 0.98
    assert run.metrics["AP"] > 0.7
    assert re.search(r"This will take about \d+ (s|minutes)", result.stderr.partition("epoch")[0])
    assert annot.evaluate(blocks, annot.predict(run, blocks), split="val").metrics == run.metrics


@pytest.mark.learning
def test_it_finds_all_of_many_small_objects(dense):
    def field(name, seed, split):
        grid = np.stack(np.meshgrid(range(12, 440, 18), range(12, 440, 18)), -1).reshape(-1, 2)
        centres = grid + np.random.default_rng(seed).integers(-3, 4, grid.shape)
        return dots(name, (448, 448), centres.tolist(), 4, split)

    data = Dataset.from_samples([field("a.png", 0, "train"), field("b.png", 1, "val")])
    run = annot.train(data, **dense | {"image_size": 448}, epochs=120, batch_size=2)
    assert len(data[1].annotations) == 576
    found = annot.predict(run, data[1].file, threshold=0.3).boxes("xyxy")
    errors = np.abs(data.select_split("val").boxes("xyxy")[:, None] - found).max(axis=2)
    assert (errors.min(axis=1) < 2).mean() > 0.9
    assert len(found) < 600


def test_portrait_and_landscape_keep_their_shapes(blocks, dense):
    run = annot.train(blocks, epochs=1, **dense)
    detector = loading.load(run)
    sizes = [detector.preprocessing(size).size_wh for size in ((160, 96), (96, 160), (50, 50))]
    assert sizes == [(112, 70), (70, 112), (112, 112)]


@pytest.mark.parametrize("augment", ["none", "light", "strong", "overhead"])
def test_boxes_follow_their_objects_into_crops(dense, augment):
    samples = [
        dots("wide.png", (560, 280), [(400, 100)], 30, "train"),
        dots("narrow.png", (140, 560), [(60, 420)], 25, "train"),
        dots("large.png", (560, 560), [(280, 300)], 150, "train"),
    ]
    data = Dataset.from_samples([*samples, replace(samples[0], path="v.png", split="val")])
    feed = feed_of(data, **dense | {"image_size": 560}, augment=augment)
    whole = set()
    for step in range(30):
        feed._engine.steps = step
        batch = feed.batch(LoopState(prepared_views=3 if augment == "none" else 12), 0)
        height, width = batch.pixels.shape[2:]
        assert batch.features.shape[1:3] == (height // 14, width // 14)
        for key, pixels, target in zip(batch.keys, batch.pixels, batch.targets):
            for box in target.boxes:
                expected = (box * torch.tensor([width, height] * 2)).tolist()
                assert red_box(pixels) == pytest.approx(expected, abs=2)
                if box.min() > 0 and box.max() < 1:
                    whole.add(key.row)
    assert whole == {0, 1, 2}  # also the one that is larger than the usual crop


def test_a_crop_has_the_features_of_its_pixels(dense):
    noise = np.random.default_rng(0).integers(256, size=(420, 560, 3), dtype=np.uint8)
    Image.fromarray(noise).save("noise.png")
    sample = Sample("a.png", 560, 420, [Annotation("a", Box(9, 9, 40, 40))], file="noise.png")
    data = Dataset.from_samples([replace(sample, split=split) for split in ("train", "val")])
    feed = feed_of(data, **dense | {"image_size": 560}, augment="none")
    batch = feed.batch(LoopState(prepared_views=1), 0)
    pixels = torch.from_numpy(noise).permute(2, 0, 1)
    (features,) = feed._engine.detector.extractor(pixels[None])
    patches = pixels.unflatten(1, (30, 14)).unflatten(3, (40, 14))
    for crop, crop_features in zip(batch.pixels, batch.features):
        ((y, x),) = (patches == crop[:, None, :14, None, :14]).all(dim=(0, 2, 4)).nonzero()
        assert crop_features.equal(features[y : y + 16, x : x + 16])


@pytest.mark.parametrize("flip", [True, False])
def test_mirroring_can_be_turned_off_alone(dense, flip):
    data = Dataset.from_samples([dots("a.png", (200, 200), [(50, 100)], 10, "train")])
    detector = setup.load_starting_model(
        settings := TrainSettings(**dense, flip=flip), data
    ).detector
    views = Views(data, detector, settings)
    loader = BatchLoader.for_training(data, detector.preprocessing(), settings)
    keys = [ImageKey(0, variant) for variant in range(16)]
    for targets in (map(views.target, keys), loader.batch(keys, torch.device("cpu")).targets):
        lefts = [float(each.boxes[0, 0]) for each in targets]
        assert (max(lefts) > 0.5, len(set(lefts)) > 8) == (flip, True)


def test_a_backbone_that_learns_gets_padded_images(blocks, dense):
    feed = feed_of(blocks, **dense, freeze="none", augment="none")
    batch = feed.batch(LoopState(), 0)
    pixels, target = next((p, t) for key, p, t in zip(*batch[:3]) if key.row == 0)
    assert pixels.shape == (3, 112, 112)
    assert red_box(pixels) == pytest.approx([7, 7, 49, 42], abs=1)
    assert (112 * target.boxes[0]).tolist() == pytest.approx([7, 7, 49, 42], abs=0.5)
    run = annot.train(blocks, epochs=1, freeze="none", **dense)
    start, end = (
        load_file(f"{each}/model.safetensors") for each in ("start", "run/model/backbone")
    )
    assert run.finished
    assert not start["layernorm.weight"].equal(end["layernorm.weight"])


def test_a_resumed_run_ends_where_an_unbroken_one_does(blocks, dense, monkeypatch):
    annot.train(blocks, "whole", epochs=20, batch_size=6, **dense)
    stop_after(7, monkeypatch, blocks, "broken", epochs=20, batch_size=6, **dense)
    annot.cache(clear=True)
    annot.train(blocks, "broken", resume=True)
    first, second = (load_file(f"{each}/model/model.safetensors") for each in ("whole", "broken"))
    assert all(first[name].equal(second[name]) for name in first)


@pytest.mark.parametrize(("memory_bytes", "held"), [(100_000, 0), (500_000, 10)])
def test_data_larger_than_the_cache_and_the_memory_passes_through(
    dense, memory_bytes, held, monkeypatch
):
    samples = [dots(f"{n}.png", (112, 112), [(20 + n, 50)], 9, "train") for n in range(40)]
    data = Dataset.from_samples([*samples, dots("v.png", (112, 112), [(40, 90)], 20, "val")])
    monkeypatch.setenv("ANNOT_CACHE", "cache")
    monkeypatch.setenv("ANNOT_CACHE_GB", "0.0005")  # ten views
    monkeypatch.setattr(feature_feed, "_MEMORY_BYTES", memory_bytes)
    feed = feed_of(data, **dense, epochs=30)
    seen, state = set(), LoopState(prepared_views=1)
    for step in range(30 * feed.steps_per_epoch):
        feed._engine.steps = step
        seen |= {key.row for key in feed.batch(state, 0).keys}
        assert len(feed._loader._in_memory) <= held
    assert seen == set(range(40))
    assert 0 < annot.cache().bytes <= 500_000


def test_a_time_limit_leaves_time_to_train_on_data_that_is_too_large(dense, monkeypatch):
    samples = [dots(f"{n}.png", (112, 112), [(20 + n, 50)], 9, "train") for n in range(60)]
    rare = replace(samples[0], annotations=[Annotation("rare", Box(11, 41, 29, 59))])
    data = Dataset.from_samples([*samples[1:], rare, replace(samples[0], path="v", split="val")])
    now, pixels = [0.0], Views.pixels

    def slow(self, key):
        now[0] += 2
        return pixels(self, key)

    monkeypatch.setattr(Views, "pixels", slow)
    feed, state = feed_of(data, **dense, max_minutes=1), LoopState()
    feed.prepare(state, lambda: now[0], feature_feed.Display(None))
    assert (state.prepared_views, state.preparing_seconds) == (16, 32)
    assert 59 in [feed._views.key(view).row for view in range(16)]


@pytest.mark.parametrize(("images", "epochs", "minutes"), [(20, True, None), (5000, False, 30)])
def test_a_run_without_a_budget_ends_by_itself(dense, images, epochs, minutes):
    sample = dots("a.png", (640, 480), [(99, 99)], 30, "train")
    data = Dataset.from_samples([sample] * images)
    settings = setup.configured_model(TrainSettings(**dense | {"image_size": None}), data)[1]
    assert (bool(settings.epochs), settings.max_minutes) == (epochs, minutes)


def test_small_objects_get_a_larger_input_if_there_is_time(dense):
    def size(radius, minutes):
        data = Dataset.from_samples(
            [dots("a.png", (800, 600), [(300, 300)], radius, "train")] * 400
        )
        settings = TrainSettings(**dense | {"image_size": None}, max_minutes=minutes)
        return setup.configured_model(settings, data)[1].image_size

    assert size(100, 20) == size(100, 2) <= size(8, 2) < size(8, 20)


def test_a_run_goes_on_with_other_classes(blocks, dense):
    run = annot.train(blocks, epochs=2, **dense)
    old = loading.load(run).network.head
    classes = [Category("new"), Category("Blue")]
    new = loading.load_for_training(TrainSettings(model=run), classes).detector.network.head
    assert new.classifier.weight[1].equal(old.classifier.weight[1])
    assert not new.classifier.weight[0].equal(old.classifier.weight[0])
    assert new.locator.weight.equal(old.locator.weight)


def test_a_run_needs_nothing_but_its_own_folder(blocks, dense):
    run = annot.train(blocks, epochs=1, **dense)
    expected = annot.predict(run, blocks, threshold=0).scores
    (run.path.parent / "start").rename("gone")
    annot.cache(clear=True)
    assert (annot.predict(run, blocks, threshold=0).scores == expected).all()


def test_saved_weights_keep_their_meaning():
    """The numbers are those of the first release that had this head."""
    head = PatchHead(6, 2).eval()
    for name, weights in head.state_dict().items():
        if weights.is_floating_point():
            waves = torch.arange(weights.numel()).view(weights.shape).mul(len(name)).double().sin()
            weights.copy_(waves / weights[0].numel() ** 0.5 if weights.ndim > 1 else 1 + waves / 4)
    images, features = (torch.arange(size).double().sin().float() for size in (3 * 42 * 56, 72))
    with torch.no_grad():
        scores, boxes = head.detect(images.view(1, 3, 42, 56), features.view(1, 3, 4, 6))
    summary = [*scores[0].mean(dim=0).tolist(), *boxes[0].mean(dim=0).tolist()]
    assert summary == pytest.approx([0.43341, 0.81317, -0.29081, 0.056696, 1.713, 1.8468], rel=1e-3)


def test_another_kind_of_backbone_is_refused(blocks, tiny_detr):
    with pytest.raises(annot.UsageError, match="is a detr model"):
        annot.train(blocks, model="dinov2", backbone=tiny_detr)


def test_the_preview_and_the_range_test(blocks, dense):
    shown = annot.augmented(blocks, 8, **dense)
    assert {(each.width, each.height) for each in shown} >= {(112, 70), (70, 112)}
    for sample in shown:
        for each in (a for a in sample.annotations if a.label == "red"):
            pixels = torch.from_numpy(np.array(sample.image)).permute(2, 0, 1)
            assert red_box(pixels) == pytest.approx(each.box.xyxy, abs=2)
    annot.write(blocks, "data", "coco")
    result = cli_json(
        "train", "data", "--model", "dinov2", "--backbone", "start", "--batch-size", 4, "--find-lr"
    )
    assert min(result["losses"]) < result["losses"][0]


def test_large_crops_take_several_passes(dense, monkeypatch):
    sample = dots("a.png", (560, 560), [(280, 280)], 270, "train")
    data = Dataset.from_samples([sample, replace(sample, split="val")])
    feed, passes, backward = feed_of(data, **dense | {"image_size": 560}), [], Engine.backward

    def watched(self, batch, weight):
        passes.append(tuple(batch.features.shape[:3]))
        return backward(self, batch, weight)

    monkeypatch.setattr(Engine, "backward", watched)
    monkeypatch.setattr(crops, "_ANCHORED_SHARE", 1)
    feed._engine.step(feed.batch(LoopState(prepared_views=1), 0), 1)
    assert passes == [(6, 40, 40), (6, 40, 40), (4, 40, 40)]


def test_a_run_says_when_its_features_keep_vanishing(blocks, dense, caplog, monkeypatch):
    feed = feed_of(blocks, **dense)
    monkeypatch.setattr(FeatureCache, "find", lambda self, key: None)
    for _ in range(5):
        feed.batch(LoopState(prepared_views=4), 0)
    assert caplog.text.count("ANNOT_CACHE_GB") == 1


def test_a_rehearsal_changes_nothing(blocks, dense):
    feed = feed_of(blocks, **dense)
    engine: Engine = feed._engine
    before = engine.copy_weights()
    engine.rehearse(feed.batch(LoopState(prepared_views=4), 0))
    assert all(each.equal(before[name]) for name, each in engine.copy_weights().items())
    assert all(each.grad is None for each in engine.detector.parameters())


def outputs_for(box, logit):
    """Every cell of a 12 x 12 grid gives this box, and class 1 this logit."""
    logits = torch.full((1, 12, 12, 2), -20.0)
    logits[..., 1] = logit
    return Proposals(logits.requires_grad_(), torch.tensor(box).repeat(1, 12, 12, 1), None)


@pytest.mark.parametrize("box", [[0.1, 0.5, 0.6, 0.9], [0.5, 0.5, 0.501, 0.501]])
def test_only_cells_on_an_object_learn_it_however_small_it_is(box):
    outputs = outputs_for(box, -5)
    proposal_loss(outputs, [Target(torch.tensor([box]), torch.tensor([1]))]).backward()
    rows, columns, labels = (outputs.logits.grad[0] < 0).nonzero().T
    x, y = cell_centres(12, 12, torch.device("cpu"))
    assert set(labels.tolist()) == {1}
    assert box[0] - 0.05 < x[columns].min() <= x[columns].max() < box[2] + 0.05
    assert box[1] - 0.05 < y[rows].min() <= y[rows].max() < box[3] + 0.05


def test_the_loss_of_an_empty_image_is_that_of_its_scores():
    empty = Target(torch.zeros(0, 4), torch.zeros(0, dtype=torch.long))
    loss = proposal_loss(outputs_for([0.0, 0, 1, 1], 0), [empty])
    assert loss.item() == pytest.approx(144 * np.log(2))


def test_the_second_stage_scores_a_box_by_how_tight_it_is():
    boxes = torch.tensor([[[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.3375], [0.6, 0.6, 1, 1]]] * 2)
    refined = Refined(torch.zeros(2, 3, 2, requires_grad=True), boxes)
    empty = Target(torch.zeros(0, 4), torch.zeros(0, dtype=torch.long))
    refiner_loss(boxes, refined, [empty, Target(boxes[0, :1], torch.tensor([1]))]).backward()
    wanted = 0.5 - 2 * refined.logits.grad  # the gradient is (score - target) / 2 matches
    assert wanted.flatten().tolist() == pytest.approx([0] * 6 + [0, 1, 0, 0.5, 0, 0], abs=1e-5)


def test_muon_takes_the_steps_that_torchs_does():
    torch.manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(shape)) for shape in ((8, 4, 3, 3), (8, 36)))
    group = {"params": [ours], "lr": 0.1, "weight_decay": 0.1, "muon": True}
    optimizers = (
        MuonAdamW([group], torch.float32),
        torch.optim.Muon(
            [theirs], 0.1, 0.1, momentum=0.9, ns_steps=4, adjust_lr_fn="match_rms_adamw"
        ),
    )
    for gradient in torch.randn(3, 8, 36):
        ours.grad, theirs.grad = gradient.view(8, 4, 3, 3).clone(), gradient.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours.flatten(1) - theirs).norm() < 0.03 * (theirs - 1).norm()


def test_overlapping_boxes_of_a_class_become_their_mean():
    boxes = torch.tensor([[[0, 0, 0.5, 0.5], [0, 0, 0.5, 0.4], [0.6, 0.6, 1, 1]]])
    scores = torch.tensor([[[0.8, 1e-9], [0.5, 0.3], [0.6, 1e-9]]])
    found = detections_of(scores[0], boxes[0])
    assert found.labels[:3].tolist() == [0, 0, 1]
    assert found.scores[:3].tolist() == pytest.approx([0.8, 0.6, 0.3])
    # The second box votes with its score of 0.5 times its IoU of 0.8.
    assert found.boxes[:3, 3].tolist() == pytest.approx([(0.8 * 0.5 + 0.4 * 0.4) / 1.2, 1, 0.4])
