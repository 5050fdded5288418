from collections import Counter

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
        annot.split(small, train=0.9)
