"""Images a second on a GPU: `annot train` beside the usual transformers recipe.

    python -m tests.benchmarks.gpu [DATA]

Both train all of RT-DETRv2-R50, from random weights and at the size that annot chooses. Then annot
trains its head on a random DINOv2-small, from an empty feature cache. The clock starts after ten
steps, and annot's validations and checkpoints count against it.
"""

import argparse
import contextlib
import io
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import transformers as tf

import annot
from annot.cli.demo_data import draw_dataset
from annot.runtime.parallel import cores
from annot.trainers.devices import best_precision, chosen_device
from annot.trainers.training.step import Engine
from tests.benchmarks.training import Clock, per_second, plain_trainer

WARM_UP_STEPS = 10


def ours(dataset, minutes, folder, **settings):
    ticks, step = [], Engine.step

    def timed(self, batch, rate):
        loss = step(self, batch, rate)
        ticks.append((time.monotonic(), self.steps * len(batch.keys)))
        return loss

    with patch.object(Engine, "step", timed), contextlib.redirect_stderr(io.StringIO()):
        run = annot.train(dataset, folder, max_minutes=minutes, patience=0, **settings)
    return per_second(ticks[WARM_UP_STEPS:]), run


def plain(dataset, model, size_wh, minutes, folder, **arguments):
    trainer = plain_trainer(dataset, model, size_wh, clock := Clock(minutes), folder, **arguments)
    with contextlib.redirect_stdout(io.StringIO()):
        trainer.train()
    return per_second(clock.ticks[WARM_UP_STEPS:]) * len(trainer.train_dataset)


def tuned_arguments():
    """What a user who has read the Trainer's guide to speed would add."""
    precision = best_precision(chosen_device(None))
    return {
        "bf16": precision == "bf16",
        "fp16": precision == "fp16",
        "dataloader_num_workers": min(cores(), 12),
        "dataloader_persistent_workers": True,
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", nargs="?", help="A dataset with splits. Default: the demo's.")
    parser.add_argument("--minutes", type=float, default=1, help="For each of the four.")
    arguments = parser.parse_args()
    device = chosen_device(None)
    one_gpu = f"{device.type}:0" if device.type == "cuda" else None
    with tempfile.TemporaryDirectory() as scratch:
        if not arguments.data:
            draw_dataset(Path(scratch, "voc"))
        dataset, model = annot.read(arguments.data or f"{scratch}/voc"), f"{scratch}/rtdetr"
        tf.RTDetrV2ForObjectDetection(tf.RTDetrV2Config(num_labels=80)).save_pretrained(model)
        tf.RTDetrImageProcessor().save_pretrained(model)
        speed, run = ours(dataset, arguments.minutes, f"{scratch}/run", model=model, device=one_gpu)
        shape = f"batch {run.settings['batch_size']} at {run.image_size_wh}"
        print(
            f"annot: {speed:.0f} images/s, {shape}; {run.images_per_second:.0f} in all steps alone"
        )
        for name, more in (("plain", {"dataloader_num_workers": 4}), ("tuned", tuned_arguments())):
            speed = plain(dataset, model, run.image_size_wh, arguments.minutes, scratch, **more)
            print(f"Trainer, {name}: {speed:.0f} images/s", flush=True)

        os.environ["ANNOT_CACHE"], backbone = f"{scratch}/cache", f"{scratch}/dinov2"
        small = tf.Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)
        tf.Dinov2Model(small).save_pretrained(backbone)
        speed, run = ours(
            dataset, arguments.minutes, f"{scratch}/dense", model="dinov2", backbone=backbone
        )
        print(
            f"annot, dinov2: {speed:.0f} crops/s; {run.images_per_second:.0f} images/s in steps alone"
        )


if __name__ == "__main__":
    main()
