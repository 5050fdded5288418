from collections import Counter

import numpy as np
import pytest

import annot
from annot import Annotation, Box, Dataset, Sample
from tests.support import cli, cli_json


def test_shares_are_met_and_a_rare_class_reaches_every_part():
    labels = ["common"] * 97 + ["rare"] * 3
    dataset = Dataset.from_samples(
        Sample(f"{i}.jpg", 9, 9, [Annotation(n, Box(0, 0, 1, 1))]) for i, n in enumerate(labels)
    )
    for seed in range(5):
        splits = [sample.split for sample in annot.split(dataset, seed=seed)]
        assert Counter(splits) == {"train": 70, "val": 10, "test": 20}
        assert set(splits[97:]) == {"train", "val", "test"}
    assert (
        list(annot.split(dataset))
        == list(annot.split(dataset))
        != list(annot.split(dataset, seed=1))
    )


def test_existing_splits_are_replaced_only_on_request(small):
    annot.write(small, "voc", "voc")
    assert "--replace" in cli("split", "voc", "-o", "out", status=1).stderr
    report = cli_json("split", "voc", "-o", "out", "--replace")
    assert (report["format"], report["splits"]) == ("voc", {"train": 1, "val": 1, "test": 1})
    with pytest.raises(annot.UsageError, match="add up to 1"):
        annot.split(small, train=0.9, val=0.2)


def share_error(dataset, splits):
    """The mean distance of each class's share in each split from the target."""
    totals = np.bincount(dataset.category_ids)
    counts_by_split = (
        np.bincount(
            dataset.category_ids[(splits == name)[dataset.image_ids]], minlength=len(totals)
        )
        for name in ("train", "val", "test")
    )
    return np.mean(
        [np.abs(counts / totals - share) for counts, share in zip(counts_by_split, (0.7, 0.1, 0.2))]
    )


def test_classes_are_twice_as_close_to_the_target_as_by_chance(shared):
    dataset = annot.read(shared / "data/voc100-multiformat/gts/pascalvoc_format")
    stratified = [
        np.array([sample.split for sample in annot.split(dataset, seed=seed)]) for seed in range(5)
    ]
    shuffled = [np.random.default_rng(seed).permutation(stratified[0]) for seed in range(50)]
    errors = [
        np.mean([share_error(dataset, splits) for splits in each])
        for each in (stratified, shuffled)
    ]
    assert 2 * errors[0] <= errors[1]


def test_groups_stay_together_and_folds_are_equal():
    dataset = Dataset.from_samples(
        Sample(f"video{v}_frame{f}.jpg", 9, 9) for v in range(10) for f in range(4)
    )
    grouped = annot.split(dataset, group_by="(.*)_frame")
    assert len({(s.path.partition("_")[0], s.split) for s in grouped}) == 10
    assert Counter(s.split for s in grouped) == {"train": 28, "val": 4, "test": 8}
    folds = [s.split for s in annot.split(dataset, folds=4)]
    assert Counter(folds) == {f"fold{n}": 10 for n in range(1, 5)}
    assert [s.split == "val" for s in annot.split(dataset, folds=4, val_fold=2)] == [
        name == "fold2" for name in folds
    ]
    with pytest.raises(annot.UsageError, match="matches no path"):
        annot.split(dataset, group_by="clip")


def test_shares_that_are_not_given_divide_the_rest():
    dataset = annot.Dataset.from_samples(annot.Sample(f"{i}.jpg", 9, 9) for i in range(100))
    for shares, sizes in (({"val": 0.2, "test": 0}, [80, 20]), ({"train": 0.4}, [40, 20, 40])):
        parts = annot.split(dataset, **shares)
        assert [parts.in_split(name).sum() for name in parts.splits] == sizes
