"""The folder of rounds. Each is a numbered folder, which counts once its `round.json` is there."""

from itertools import count, takewhile
from pathlib import Path

import msgspec

from annot.errors import DataError
from annot.files.fingerprints import Fingerprint
from annot.output.staging import staged_file

LABELS_DIR, RUN_DIR, TASKS_DIR = "labels", "run", "tasks"
_ROUND_FILE = "round.json"
_VERSION = 1


class Gain(msgspec.Struct, frozen=True):
    """How a round's model differs from the one before.

    The change of AP on val has a 95% interval from `low` to `high`. `new_recall` and
    `new_precision` are the earlier model's on the images labelled since, which it had not seen.
    """

    earlier_ap: float
    change: float
    low: float
    high: float
    new_recall: float | None
    new_precision: float | None


class RoundRecord(msgspec.Struct, kw_only=True):
    """What `round.json` holds. `images` and `boxes` count all that is labelled so far.

    `ap` is on val, and None in a round without a model. `offered` has the images of its tasks.
    """

    version: int = _VERSION
    number: int
    format: str
    classes: list[str]
    options: dict[str, int | str | None]
    images: int
    new_images: int
    boxes: int
    val_images: int
    ap: float | None
    gain: Gain | None
    offered: list[tuple[str, Fingerprint | None]]


def earlier_rounds(out: Path) -> list[RoundRecord]:
    files = (out / str(number) / _ROUND_FILE for number in count(1))
    rounds = list(map(_load, takewhile(Path.is_file, files)))
    numbers = (each.parent.name for each in out.glob(f"*/{_ROUND_FILE}"))
    if later := [name for name in numbers if name.isdecimal() and int(name) > len(rounds)]:
        raise DataError(
            f"{out} has round {max(later, key=int)} but lacks round {len(rounds) + 1}. Put it back, "
            "or start another folder with -o and give it the last labels as answers."
        )
    return rounds


def _load(file: Path) -> RoundRecord:
    try:
        record = msgspec.json.decode(file.read_bytes(), type=RoundRecord)
    except (OSError, ValueError) as error:
        raise DataError(f"{file}: {error}") from None
    if record.version > _VERSION:
        raise DataError(f"{file} is of version {record.version}; upgrade annot to open it.")
    return record


def save_round(record: RoundRecord, folder: Path) -> None:
    with staged_file(folder / _ROUND_FILE) as file:
        file.write_bytes(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
