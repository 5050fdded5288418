"""How results show themselves in a notebook."""

import html
from typing import Any

_MAX_ROWS = 30


def titled_table(title: str, rows: Any) -> str:
    """`rows` is whatever makes a DataFrame."""
    import pandas

    frame = pandas.DataFrame(rows)
    heading = f"<p>{html.escape(title)}</p>"
    if frame.empty:
        return heading
    table: str = frame.to_html(index=False, max_rows=_MAX_ROWS, float_format="{:.3f}".format)
    return heading + table
