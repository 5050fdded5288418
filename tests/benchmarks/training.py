"""`annot train` beside the usual transformers recipe on a CPU, scored on the test split.

    python -m tests.benchmarks.training DATA

The plain recipe is Trainer with AdamW at 1e-4, clipping at 0.1, batch 16 and a fresh head.
"""

import argparse
import csv
import json
import tempfile
import time
from pathlib import Path

import torch
import transformers as tf

import annot
from annot.images.decoding import load_upright
from annot.trainers.settings import PRESETS


class Examples(torch.utils.data.Dataset):
    def __init__(self, dataset, processor):
        self.samples, self.processor, self.names = list(dataset), processor, dataset.class_names

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        sample = self.samples[index]
        objects = [
            {
                "bbox": a.box.to_format("xywh"),
                "category_id": self.names.index(a.label),
                "area": a.box.width * a.box.height,
            }
            for a in sample.annotations
        ]
        target = {"image_id": index, "annotations": objects}
        encoded = self.processor(load_upright(sample.file), annotations=target, return_tensors="pt")
        return {"pixel_values": encoded["pixel_values"][0], "labels": dict(encoded["labels"][0])}


def collate(rows):
    return {
        "pixel_values": torch.stack([r["pixel_values"] for r in rows]),
        "labels": [r["labels"] for r in rows],
    }


class Clock(tf.TrainerCallback):
    """Ends the training, and notes the time and the epoch after each step."""

    def __init__(self, minutes):
        self.limit, self.ticks = minutes * 60, []

    def on_train_begin(self, *_, **__):
        self.ticks.append((time.monotonic(), 0))

    def on_step_end(self, args, state, control, **_):
        self.ticks.append((time.monotonic(), state.epoch))
        control.should_training_stop = self.ticks[-1][0] - self.ticks[0][0] > self.limit


def per_second(ticks):
    (began, first), (ended, last) = ticks[0], ticks[-1]
    return (last - first) / (ended - began)


def plain_trainer(dataset, model, size_wh, clock, folder, **more):
    labels = dict(enumerate(dataset.class_names))
    size = {"width": size_wh[0], "height": size_wh[1]}
    processor = tf.AutoImageProcessor.from_pretrained(model, size=size, do_pad=False)
    network = tf.AutoModelForObjectDetection.from_pretrained(
        model, id2label=labels, ignore_mismatched_sizes=True
    )
    examples = Examples(dataset.select_split("train"), processor)
    arguments = tf.TrainingArguments(
        folder,
        learning_rate=1e-4,
        lr_scheduler_type="constant",
        max_grad_norm=0.1,
        per_device_train_batch_size=16,
        num_train_epochs=10_000,
        remove_unused_columns=False,
        save_strategy="no",
        logging_strategy="epoch",
        disable_tqdm=True,
        report_to="none",
        **more,
    )
    return tf.Trainer(network, arguments, collate, examples, callbacks=[clock])


def plain(dataset, model, size_wh, minutes, folder):
    trainer = plain_trainer(dataset, model, size_wh, clock := Clock(minutes), folder)
    trainer.train()
    speed = per_second(clock.ticks) * len(trainer.train_dataset)
    trainer.model.save_pretrained(folder)
    trainer.train_dataset.processor.save_pretrained(folder)
    result = {
        "images_per_second": speed,
        "losses": [row["loss"] for row in trainer.state.log_history if "loss" in row],
    }
    for split in ("val", "test"):
        found = annot.predict(folder, dataset, split=split, threshold=0)
        result[split] = {
            name: annot.evaluate(dataset, found).metrics[name] for name in ("AP", "AP50")
        }
    return result


def ours(dataset, model, minutes, folder):
    run = annot.train(dataset, folder, model=model, max_minutes=minutes)
    with open(run.path / "metrics.csv", encoding="utf-8") as file:
        history = [
            {name: round(float(row[name]), 3) for name in ("seconds", "loss", "AP50")}
            for row in csv.DictReader(file)
            if row["AP50"]
        ]
    scores = {
        split: {name: metrics[name] for name in ("AP", "AP50")}
        for split, metrics in run.split_metrics.items()
    }
    return {
        "images_per_second": run.images_per_second,
        "size_wh": run.image_size_wh,
        "minutes": run.minutes,
        **scores,
        "history": history,
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", help="A dataset with train, val and test splits.")
    parser.add_argument("--minutes", type=float, default=10)
    arguments = parser.parse_args()
    if torch.accelerator.is_available():
        parser.error("this machine would train on its GPU; see tests.benchmarks.gpu")
    dataset, minutes = annot.read(arguments.data), arguments.minutes
    with tempfile.TemporaryDirectory() as scratch:
        mine = ours(dataset, PRESETS["detr"], minutes, Path(scratch, "run"))
        print(json.dumps({"annot": mine}), flush=True)
        theirs = plain(dataset, PRESETS["detr"], mine["size_wh"], minutes, f"{scratch}/plain")
        print(json.dumps({"plain": theirs}))


if __name__ == "__main__":
    main()
