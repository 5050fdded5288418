"""Options of `annot check`."""

from dataclasses import dataclass
from typing import Annotated

from annot.settings import Names, Settings


@dataclass(frozen=True, kw_only=True)
class CheckOptions(Settings):
    select: Annotated[Names | None, "Run only these checks: codes with commas between them."] = None
    ignore: Annotated[Names | None, "Leave out these checks."] = None
    quick: Annotated[bool, "Leave out the checks that decode every image."] = False
