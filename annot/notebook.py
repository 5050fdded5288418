"""How results show themselves in a notebook."""

import html
from typing import Any

_MOST_ROWS = 30


def titled_table(title: str, rows: Any) -> str:
    """`rows` is whatever makes a DataFrame."""
    import pandas

    frame = pandas.DataFrame(rows)
    table = frame.to_html(index=False, max_rows=_MOST_ROWS, float_format="{:.3f}".format)
    return f"<p>{html.escape(title)}</p>{table * bool(len(frame))}"
