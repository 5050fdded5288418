"""The three Arrow tables of a dataset, and their checks, which run on whole columns."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annot.errors import SchemaError
from annot.schema import rules

CORNERS = ("x1", "y1", "x2", "y2")
FLAGS = ("crowd", "difficult", "truncated", "occluded")

_TEXT = pa.large_string()
_NUMBERS = pa.list_(pa.float64())

# In each table `id` is the row number, so that following a reference is indexing.
IMAGES = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        pa.field("path", _TEXT, nullable=False),
        ("width", pa.int32()),
        ("height", pa.int32()),
        ("split", _TEXT),
        pa.field("labelled", pa.bool_(), nullable=False),
        ("file", _TEXT),
        ("url", _TEXT),
        ("source_id", _TEXT),
        ("source_format", _TEXT),
        ("label_file", _TEXT),
        ("extras", _TEXT),
    ]
)
ANNOTATIONS = pa.schema(
    [
        *(pa.field(name, pa.int64(), nullable=False) for name in ("id", "image_id", "category_id")),
        *(pa.field(name, pa.float64(), nullable=False) for name in CORNERS),
        ("score", pa.float64()),
        *(pa.field(name, pa.bool_(), nullable=False) for name in FLAGS),
        ("area", pa.float64()),
        ("polygons", pa.list_(_NUMBERS)),
        (
            "rle",
            pa.struct([("height", pa.int32()), ("width", pa.int32()), ("counts", pa.string())]),
        ),
        ("keypoints", _NUMBERS),
        ("rotation", pa.struct([(name, pa.float64()) for name in ("width", "height", "degrees")])),
        ("source_id", _TEXT),
        ("line", pa.int32()),
        ("extras", _TEXT),
    ]
)
CATEGORIES = pa.schema(
    [
        pa.field("id", pa.int64(), nullable=False),
        pa.field("name", _TEXT, nullable=False),
        ("source_id", _TEXT),
        ("supercategory", _TEXT),
        ("keypoint_names", pa.list_(pa.string())),
        ("skeleton", pa.list_(pa.list_(pa.int64()))),
        ("extras", _TEXT),
    ]
)


def build_table(schema: pa.Schema, columns: Mapping[str, Any] | pa.Table) -> pa.Table:
    """A table of exactly this schema. Absent columns get their default, and rows are numbered."""
    if isinstance(columns, pa.Table):
        columns = dict(zip(columns.column_names, columns.columns))
    if unknown := set(columns) - set(schema.names):
        raise SchemaError(f"column must be one of {', '.join(schema.names)}; got {min(unknown)!r}")
    length = max(map(len, columns.values()), default=0)
    columns = {**columns, "id": np.arange(length)}
    arrays = [_column(field, columns.get(field.name), length) for field in schema]
    return pa.Table.from_arrays(arrays, schema=schema)


def _column(field: pa.Field, values: Any, length: int) -> pa.Array:
    if values is None and field.type == pa.bool_():
        values = np.full(length, field.name == "labelled")
    try:
        if values is None:
            array = nulls(length, field.type)
        elif isinstance(values, pa.Array | pa.ChunkedArray):
            array = _compact(values.cast(field.type))
        else:
            array = pa.array(values, field.type)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise SchemaError(f"{field.name} must be {field.type}; {error}") from None
    if len(array) != length:
        raise SchemaError(f"{field.name} must have {length} rows; got {len(array)}")
    if array.null_count and not field.nullable:
        raise SchemaError(f"{field.name} must have a value in every row; got None")
    return array


def nulls(length: int, kind: pa.DataType) -> pa.Array:
    """Like `pa.nulls`, but all share one run of zeros."""
    # Eight bytes a row, rounded up to a power of two so that few sizes are ever made.
    zeros = _zeros(8 * 2 ** max(length.bit_length(), 16))
    inner = length if pa.types.is_struct(kind) else 0
    children = [nulls(inner, kind.field(index).type) for index in range(kind.num_fields)]
    return pa.Array.from_buffers(
        kind, length, [zeros] * kind.num_buffers, length, 0, children or None
    )


@cache
def _zeros(size: int) -> pa.Buffer:
    return pa.py_buffer(bytes(size))


def _compact(array: pa.Array) -> pa.Array:
    """Numbers lie in one piece, which numpy reads without a copy. An unused column takes no room."""
    if not isinstance(array, pa.ChunkedArray) or array.num_chunks == 1:
        return array
    if array.null_count == len(array):
        return nulls(len(array), array.type)
    return array.combine_chunks() if pa.types.is_primitive(array.type) else array


def take_rows(table: pa.Table, rows: NDArray[np.int64] | slice) -> pa.Table:
    """Some rows, numbered anew."""
    if isinstance(rows, slice):
        part = table[rows]
        return with_columns(part, id=np.arange(len(part)))
    used = [name for name in table.column_names[1:] if table[name].null_count < len(table)]
    return build_table(table.schema, table.select(used).take(rows))


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """The table with some columns replaced. None resets one to its default."""
    for name, values in columns.items():
        field = table.schema.field(name)
        index = table.schema.get_field_index(name)
        table = table.set_column(index, field, _column(field, values, len(table)))
    return table


def validate(images: pa.Table, annotations: pa.Table, categories: pa.Table) -> None:
    """Raise a `SchemaError` that names field and value for the first rule that is broken."""
    names = categories["name"].to_pylist()
    for name, count in Counter(names).items():
        rules.check_name("class name", name)
        if count > 1:
            raise SchemaError(f"class name must be unique; got {name!r} {count} times")
    for path in images["path"].to_pylist():
        rules.check_relative_path(path)
    sized = pc.or_(images["width"].is_valid(), images["height"].is_valid())
    for name in ("width", "height"):
        rules.SIZE.check_column(name, images[name].filter(sized).fill_null(0).to_numpy())
    for name, table in (("image_id", images), ("category_id", categories)):
        _row_of(table).check_column(name, annotations[name].to_numpy())
    if not np.asarray(images["labelled"])[annotations["image_id"].to_numpy()].all():
        raise SchemaError("labelled must be true for an image that has boxes; got False")
    _validate_geometry(annotations)


def _row_of(table: pa.Table) -> rules.Rule:
    return rules.Rule(f"a row number below {len(table)}", lambda v: (v >= 0) & (v < len(table)))


def _without_nulls(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column[:0] if column.null_count == len(column) else column.drop_null()


def _validate_geometry(annotations: pa.Table) -> None:
    x1, y1, x2, y2 = corners = [annotations[name].to_numpy() for name in CORNERS]
    for name, values in zip(CORNERS, corners):
        rules.COORDINATE.check_column(name, values)
    rules.EXTENT.check_column("x2 - x1", x2 - x1)
    rules.EXTENT.check_column("y2 - y1", y2 - y1)
    rules.SCORE.check_column("score", _without_nulls(annotations["score"]).to_numpy())
    rules.EXTENT.check_column("area", _without_nulls(annotations["area"]).to_numpy())
    for name, lists, length in (
        ("polygons", pc.list_flatten(_without_nulls(annotations["polygons"])), rules.RING_LENGTH),
        ("keypoints", _without_nulls(annotations["keypoints"]), rules.KEYPOINTS_LENGTH),
    ):
        length.check_column(
            f"length of {name}", pc.list_value_length(lists).fill_null(1).to_numpy()
        )
        for numbers in pc.list_flatten(lists).chunks:
            rules.COORDINATE.check_column(name, numbers.to_numpy(zero_copy_only=False))
    rotations = _without_nulls(annotations["rotation"])
    for part, rule in (
        ("width", rules.EXTENT),
        ("height", rules.EXTENT),
        ("degrees", rules.COORDINATE),
    ):
        rule.check_column(f"rotation {part}", pc.struct_field(rotations, part).to_numpy())
