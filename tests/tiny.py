"""Small configurations of each family with random weights, and a dataset that they can learn."""

from pathlib import Path

import timm
import torch
import transformers as tf
from PIL import Image

from annot import Annotation, Box, Category, Dataset, Sample
from annot.trainers.models import faster_rcnn

TRANSFORMERS = ["detr", "rtdetr", "dfine", "rfdetr"]
FAMILIES = [*TRANSFORMERS, "dinov2", "fast", "fasterrcnn", "largest-object"]
COLORS = {"red": (230, 30, 30), "blue": (30, 30, 230)}
OVERFIT = {
    "epochs": 140,
    "precision": "fp32",
    "learning_rate": 1.5e-3,
    "freeze": "none",
    "augment": "none",
    "patience": 0,
}
SCENES = [
    ((160, 96), [("red", 10, 10, 70, 60), ("blue", 90, 40, 150, 90)]),
    ((96, 160), [("blue", 20, 20, 80, 90)]),
    ((128, 128), [("red", 50, 60, 120, 120)]),
    ((200, 100), []),
]


def blocks(folder, splits=("train", "val")):
    """Mixed aspect ratios and an empty image, the same in every split. Class ids are 10 and 20."""
    samples = []
    for index, (size, objects) in enumerate(SCENES):
        image = Image.new("RGB", size, (200, 200, 200))
        for name, *xyxy in objects:
            image.paste(COLORS[name], xyxy)
        for split in splits:
            image.save(file := Path(folder, f"{split}{index}.png"))
            annotations = [Annotation(name, Box(*xyxy)) for name, *xyxy in objects]
            samples.append(Sample(file.name, *size, annotations, split=split, file=file))
    return Dataset.from_samples(
        samples, [Category("red", source_id="10"), Category("blue", source_id="20")]
    )


def _resnet(kind, stages):
    return kind(
        embedding_size=16,
        hidden_sizes=[16, 32, 32, 32],
        depths=[1] * 4,
        layer_type="basic",
        out_indices=stages,
    )


def _realtime(kind):
    return kind(
        backbone_config=_resnet(tf.RTDetrResNetConfig, [2, 3, 4]),
        encoder_in_channels=[32] * 3,
        decoder_in_channels=[32] * 3,
        encoder_hidden_dim=32,
        d_model=32,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        decoder_layers=2,
        num_queries=30,
        num_denoising=20,
        initializer_range=0.08,
    )


def config_and_processor(family):
    square = {"height": 96, "width": 96}
    if family == "detr":
        config = tf.DetrConfig(
            backbone_config=_resnet(tf.ResNetConfig, [4]),
            d_model=32,
            encoder_layers=1,
            decoder_layers=2,
            encoder_ffn_dim=64,
            decoder_ffn_dim=64,
            encoder_attention_heads=2,
            decoder_attention_heads=2,
            num_queries=6,
            init_std=0.15,
        )
        return config, tf.DetrImageProcessor(size={"shortest_edge": 96, "longest_edge": 160})
    if family in ("rtdetr", "dfine"):
        kind = tf.RTDetrV2Config if family == "rtdetr" else tf.DFineConfig
        return _realtime(kind), tf.RTDetrImageProcessor(size=square)
    backbone = tf.RfDetrDinov2Config(
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        image_size=96,
        patch_size=16,
        num_windows=2,
        out_indices=[1, 2],
    )
    config = tf.RfDetrConfig(
        backbone_config=backbone,
        d_model=32,
        decoder_layers=2,
        decoder_ffn_dim=64,
        decoder_self_attention_heads=2,
        decoder_cross_attention_heads=2,
        num_queries=30,
        group_detr=2,
        c2f_num_blocks=1,
    )
    return config, tf.RfDetrImageProcessor(size=square)


def checkpoint(family, folder, classes=("cat", "dog", "blue")):
    config, processor = config_and_processor(family)
    config.id2label = dict(enumerate(classes))
    torch.manual_seed(0)
    tf.AutoModelForObjectDetection.from_config(config).save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def dinov2(folder):
    config = tf.Dinov2Config(
        hidden_size=32, num_hidden_layers=3, num_attention_heads=2, image_size=112, patch_size=14
    )
    torch.manual_seed(0)
    tf.Dinov2Model(config).save_pretrained(folder)
    return str(folder)


def few_proposals(monkeypatch):
    """Faster R-CNN's usual thousand regions an image take most of its time."""
    few = {"box_batch_size_per_image": 48, "rpn_post_nms_top_n_test": 60}
    monkeypatch.setattr(faster_rcnn, "_OPTIONS", faster_rcnn._OPTIONS | few)


def untrained(family, monkeypatch):
    """The settings that start a family from random weights, with nothing to download."""
    if family in TRANSFORMERS:
        return {"model": checkpoint(family, "start")}
    if family == "dinov2":
        return {"model": family, "backbone": dinov2("start"), "image_size": 112}
    few_proposals(monkeypatch)
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained=False, **more: create(name, **more)
    )
    if family == "fast":
        return {"model": family, "image_size": 128}
    return {"model": family, "backbone": "resnet10t", "image_size": 96}


def zero_shot_checkpoint(kind):
    """Saved in a folder named `kind`."""
    small = {
        "hidden_size": 32,
        "intermediate_size": 32,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    }
    torch.manual_seed(0)
    if kind == "owlv2":
        letters = [
            *"abdhin",
            *(f"{each}</w>" for each in "abdhin"),
            "<|startoftext|>",
            "<|endoftext|>",
        ]
        tokenizer = tf.CLIPTokenizer(
            vocab={token: i for i, token in enumerate(["!", *letters])},
            merges=[],
            pad_token="!",
            model_max_length=16,
        )
        config = tf.Owlv2Config(
            text_config=small | {"vocab_size": 15},
            vision_config=small | {"image_size": 64, "patch_size": 16},
            projection_dim=32,
            initializer_factor=0.05,
        )
        processor = tf.Owlv2Processor(
            tf.Owlv2ImageProcessor(size={"height": 64, "width": 64}), tokenizer
        )
    else:
        words = {
            "[PAD]": 0,
            "[UNK]": 100,
            "[CLS]": 101,
            "[SEP]": 102,
            ".": 1012,
            "bin": 5,
            "hand": 6,
        }
        tokenizer = tf.BertTokenizer(vocab=words)
        backbone = tf.SwinConfig(
            embed_dim=8, depths=[1] * 4, num_heads=[1] * 4, window_size=2, out_indices=[2, 3, 4]
        )
        config = tf.GroundingDinoConfig(
            backbone_config=backbone,
            text_config=tf.BertConfig(vocab_size=1100, **small),
            d_model=32,
            encoder_layers=1,
            decoder_layers=2,
            encoder_ffn_dim=32,
            decoder_ffn_dim=32,
            num_queries=8,
        )
        processor = tf.GroundingDinoProcessor(
            tf.GroundingDinoImageProcessor(size={"height": 128, "width": 128}), tokenizer
        )
    model = tf.AutoModelForZeroShotObjectDetection.from_config(config).eval()
    model.save_pretrained(kind)
    processor.save_pretrained(kind)
    return model, processor


def sam(folder):
    """Its masks are noise, and take no time."""
    vision = tf.SamVisionConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=64, window_size=2,
        global_attn_indexes=[], output_channels=32, mlp_dim=16, num_pos_feats=16, initializer_range=0.3,
    )  # fmt: skip
    config = tf.SamConfig(
        vision_config=vision,
        prompt_encoder_config=tf.SamPromptEncoderConfig(hidden_size=32, image_size=64),
        mask_decoder_config=tf.SamMaskDecoderConfig(
            hidden_size=32, mlp_dim=16, iou_head_hidden_dim=16
        ),
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    tf.SamModel(config).save_pretrained(folder)
    square = {"height": 64, "width": 64}
    tf.SamImageProcessor(size={"longest_edge": 64}, pad_size=square).save_pretrained(folder)
    return str(folder)
