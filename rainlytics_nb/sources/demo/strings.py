"""Vectorized operations on the generator's string columns."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def to_strings(values: Any) -> Any:
    """Convert a column to an Arrow string array, or a str to an Arrow scalar."""
    if isinstance(values, str):
        return pa.scalar(values)
    column = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)
    return (column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column).cast(pa.string())


def take_strings(values: Any, indices: Any) -> pa.Array:
    return to_strings(values).take(np.asarray(indices))


def join_strings(*parts: Any, separator: str = "") -> pa.Array:
    """Join columns and constants row by row."""
    return pc.binary_join_element_wise(*map(to_strings, parts), separator)


def map_strings(values: Any, function: Callable[[str], str]) -> Any:
    """Apply `function` to a constant, or once to each distinct value of a column."""
    if isinstance(values, str):
        return function(values)
    encoded = to_strings(values).dictionary_encode()
    return pa.array(map(function, encoded.dictionary.to_pylist()), pa.string()).take(encoded.indices)


def encode_log_value(value: str) -> str:
    """Apply the percent-encoding that CloudFront adds to the `value` that the client sent."""
    return quote(value, safe="!$&()*+,/:;=?@").replace("~", "%7E")
