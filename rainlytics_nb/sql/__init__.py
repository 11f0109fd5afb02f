"""SQL generation: the two dialects, the CTE builder, portable expressions and quoting."""

from rainlytics_nb.sql.builder import CteBuilder, GroupAggregates
from rainlytics_nb.sql.dialects import AthenaDialect, Dialect, DuckDBDialect
from rainlytics_nb.sql.quoting import is_in, quote_identifier, quote_literal

__all__ = [
    "AthenaDialect",
    "CteBuilder",
    "Dialect",
    "DuckDBDialect",
    "GroupAggregates",
    "is_in",
    "quote_identifier",
    "quote_literal",
]
