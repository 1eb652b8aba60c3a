"""Steps on whole Arrow columns. Python sees only distinct or unusual values, never every row."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

type Column = pa.Array | pa.ChunkedArray


def whole(column: Column) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def get(table: pa.Table, name: str) -> pa.Array:
    """A column, or text that is all null if the table has no such column."""
    return whole(table[name]) if name in table.column_names else pa.nulls(len(table), pa.string())


def put(table: pa.Table, name: str, column: Column) -> pa.Table:
    if name in table.column_names:
        return table.set_column(table.column_names.index(name), name, column)
    return table.append_column(name, column)


def mapped(
    column: Column, function: Callable[[Any], Any], kind: pa.DataType = pa.string()
) -> pa.Array:
    """`function` of each value, called once for each distinct one. Nulls stay null."""
    encoded = whole(column).dictionary_encode()
    results = [function(value) for value in encoded.dictionary.to_pylist()]
    return pa.array(results, kind).take(encoded.indices)


def amended(column: pa.Array, mask: pa.Array, function: Callable[[str], str | None]) -> pa.Array:
    """The column, with `function` applied where `mask` is true."""
    mask = mask.fill_null(False)
    if not mask.true_count:
        return column
    return pc.replace_with_mask(column, mask, mapped(column.filter(mask), function))


def blanked(column: Column, mask: Column) -> pa.Array:
    """The column, with nulls where `mask` is true."""
    return whole(pc.if_else(mask, pa.scalar(None, column.type), column))


def joined(*parts: Column | str) -> pa.Array:
    return whole(pc.binary_join_element_wise(*parts, ""))


def spread(column: Column, count: int) -> pa.Array:
    """Up to `count` of the values that are not null, evenly spaced."""
    values = whole(column).drop_null()
    return values.take(np.linspace(0, len(values) - 1, min(count, len(values)), dtype=int))


def first_true(mask: Column) -> int | None:
    position = pc.index(mask, True).as_py()
    return None if position < 0 else position


def counts(column: Column) -> Counter[str]:
    names, numbers = pc.value_counts(column.drop_null()).flatten()
    return Counter(dict(zip(names.to_pylist(), numbers.to_pylist(), strict=True)))
