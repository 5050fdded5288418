"""Rounds of `annot round` with each strategy, where a set's real labels stand in for the person.

    python -m tests.benchmarks.picking RESULTS.jsonl [DATA ...] [--seeds 0 1] [--strategies ...]

The pool is the train split without its labels, and each round's model is scored on val and test
together. Random picking gets `--count` images a round and the others a quarter fewer, so that each
round compares models that have trained equally long. A round trains
for a number of steps, not for a time, so other work on the machine does
not change the results. They are added to RESULTS.jsonl, and then all that it has is summed up.
"""

import argparse
import json
import math
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import annot
from annot.schema.authors import without_labels
from annot.trainers.prediction.model import ensure_model
from annot.trainers.settings import PredictSettings

# With the three crops that an image of the default size gives, about 160 steps.
IMAGES_SEEN_IN_A_ROUND = 850


def curve(data, strategy, seed, count, rounds):
    truth = annot.read(data)
    train = truth.select_split("train").with_images(split=None)
    held_out = truth.select_split("val,test").with_images(split=None)
    pool = without_labels(train, train.labelled)
    with tempfile.TemporaryDirectory() as out:
        last = annot.round(pool, out=out, strategy=strategy, seed=seed, count=count)
        for number in range(1, rounds + 1):
            picked = last.picks.images.images["file"].to_pylist()
            answers = train[np.isin(train.images["file"].to_pylist(), picked)]
            epochs = math.ceil(IMAGES_SEEN_IN_A_ROUND / (count * (number - 0.2)))
            # Nobody labels what the last round picks.
            ending = {"strategy": "random"} if number == rounds else {}
            last = annot.round(pool, answers, out=out, epochs=epochs, **ending)
            model = ensure_model(last.run, PredictSettings(), keep_features=True)
            ap = annot.evaluate(held_out, annot.predict(model, held_out)).metrics["AP"]
            sizes = {"images": len(last.labels), "boxes": len(last.labels.annotations)}
            yield {"round": number, **sizes, "AP": ap}


def summary(results):
    for column in ("images", "boxes", "AP"):
        by_set = results.pivot_table(column, ["data", "strategy"], "round")
        means = by_set.groupby("strategy").mean()
        print(f"{column}\n{by_set.round(3)}\n\nMean of the sets\n{means.round(3)}\n")
    by_seed = results.pivot_table("AP", ["seed", "strategy"], "round")
    print(f"AP, mean of the sets\n{by_seed.round(3)}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("results", type=Path)
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1])
    parser.add_argument("--strategies", nargs="+", default=["useful", "varied", "random"])
    parser.add_argument("--count", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=4)
    given = parser.parse_args()
    for seed, data, strategy in product(given.seeds, given.data, given.strategies):
        count = given.count if strategy == "random" else given.count * 3 // 4
        for point in curve(data, strategy, seed, count, given.rounds):
            row = {"data": data.name, "strategy": strategy, "seed": seed, **point}
            with given.results.open("a") as file:
                print(json.dumps(row), file=file)
    summary(pd.read_json(given.results, lines=True))


if __name__ == "__main__":
    main()
