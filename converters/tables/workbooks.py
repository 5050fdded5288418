"""Excel workbooks, as the CSV text of their sheets."""

import csv
import io
import warnings
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain, islice

from annot.converters.parsing.values import RecordError
from annot.converters.tables.dialect import MAX_HEADER_LINE, find_header


def is_workbook(path: str) -> bool:
    return path.lower().endswith(".xlsx")


def box_sheets(path: str, *, head_only: bool = False) -> dict[str, str]:
    """By name, the sheets that have a header for boxes. A formula counts as its stored value."""
    from openpyxl import load_workbook

    sheets = {}
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            closing(load_workbook(path, read_only=True, data_only=True)) as workbook,
        ):
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # which some programs state wrongly
                rows = sheet.iter_rows(values_only=True)
                head = list(islice(rows, MAX_HEADER_LINE))
                if header := find_header(_as_csv(head, 0).split("\n")):
                    sheets[sheet.title] = _as_csv(
                        head if head_only else chain(head, rows), len(header.names)
                    )
    except OSError:
        raise
    except Exception as error:  # a damaged workbook fails in many ways
        raise RecordError(f"this is no readable Excel workbook ({error})") from None
    return sheets


def _as_csv(rows: Iterable[Sequence[object]], width: int) -> str:
    """A row of a sheet ends at its last cell that is not empty, so it is filled up to `width`."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [*row, *[""] * (width - len(row))] for row in rows
    )
    return text.getvalue()
