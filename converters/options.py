"""Options for reading and writing. The Python API and the command line both take them from here."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias, Union

from annot.errors import UsageError
from annot.schema.splits import split_name
from annot.settings import Names, Settings, name_list

if TYPE_CHECKING:
    from annot.schema.dataset import Dataset

# The command line reads its members without importing Dataset, which a `type` statement would need.
Data: TypeAlias = Union["Dataset", str, os.PathLike[str]]  # noqa: UP040

VocPixels = Literal["plain", "devkit", "shifted"]
YoloTask = Literal["detect", "segment", "pose", "obb"]
ClassIds = Literal["truth", "from-0", "from-1", "coco"]


@dataclass(frozen=True, kw_only=True)
class Conventions(Settings):
    voc_pixels: Annotated[
        VocPixels | None,
        "How VOC counts pixels: a full-width box is 0..W (plain), 1..W (devkit) or 1..W+1 "
        "(shifted). By default each file's producer decides.",
    ] = None
    yolo_task: Annotated[
        YoloTask | None,
        "The kind of YOLO row. By default the data decides.",
    ] = None
    skip_invalid: Annotated[bool, "Go on without the records that cannot be read."] = False


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Conventions):
    format: Annotated[str | None, "The source's format. By default it is detected."] = None
    image_dir: Annotated[Path | None, "Where the images are, if not with the labels."] = None
    classes: Annotated[Path | None, "The class names in order: one a line, or a data.yaml."] = None
    reference: Annotated[
        Data | None, "The ground truth that gives predictions their images, classes and ids."
    ] = None
    image_ids: Annotated[
        Literal["ids", "names"] | None,
        "Whether a results list has the ground truth's image ids, or file names and stems. "
        "By default the data decides.",
    ] = None
    class_ids: Annotated[
        ClassIds | None,
        "What the class numbers of predictions are: the ground truth's ids, places in the class "
        "list, or COCO's ids from 1 to 90. By default the data decides.",
    ] = None
    split: Annotated[Names | None, "Use only this split, or these."] = None
    box_format: Annotated[
        str | None,
        "What the four numbers of a COCO, YOLO, text, CSV or Hugging Face box are: xyxy, xywh, cxcywh "
        "or yxyx, in pixels or with _normalized or _1000.",
    ] = None
    drawn_on: Annotated[
        Literal["stored", "upright"] | None,
        "For labels that have the stored size of a photograph that EXIF turns: which way they were drawn.",
    ] = None
    encoding: Annotated[
        str | None, "The code page of label files that are not UTF-8, such as cp1252 or gbk."
    ] = None
    annotator: Annotated[str | None, "Whose answers count (Prodigy, Label Studio)."] = None
    download: Annotated[bool, "Fetch the images that are given as URLs."] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            b"a".decode(self.encoding or "utf-8", "ignore")
        except LookupError:
            raise UsageError(
                f"There is no encoding {self.encoding!r}. Try cp1252 or gbk."
            ) from None

    @property
    def only_split(self) -> str | None:
        """The split that is asked for, if it is a single one. It settles which image a name means."""
        names = name_list(self.split)
        return split_name(names[0]) if len(names) == 1 else None

    def paths(self) -> list[str]:
        """The files and folders that these options name."""
        given = (self.image_dir, self.classes, self.reference)
        return [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]


@dataclass(frozen=True, kw_only=True)
class WriteOptions(Conventions):
    images: Annotated[
        Literal["copy", "link", "none"], "Copy the images, link to them, or write labels alone."
    ] = "copy"
    strict: Annotated[bool, "Refuse to write if any label would be lost or changed."] = False
    force: Annotated[bool, "Replace earlier output of annot."] = False
