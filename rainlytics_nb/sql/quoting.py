"""Quoting of every value and identifier that reaches SQL. The output is valid on both engines."""

import math
from collections.abc import Iterable


def quote_literal(value: str | float | None) -> str:
    """Return `value` as a SQL constant, without loss of precision."""
    if value is None:
        return "NULL"
    if isinstance(value, int):
        return str(value).upper()  # A bool is an int, and becomes TRUE or FALSE.
    if isinstance(value, float):
        # The exponent makes it a double rather than a decimal.
        return f"{value:.17e}" if math.isfinite(value) else "NULL"
    if "\0" in value:
        return f"({' || chr(0) || '.join(map(quote_literal, value.split('\0')))})"
    return "'" + value.replace("'", "''") + "'"


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def is_in(expression: str, values: Iterable[str | float]) -> str:
    literals = ", ".join(map(quote_literal, values))
    return f"{expression} IN ({literals})" if literals else "FALSE"
