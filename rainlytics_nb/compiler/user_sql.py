"""The user's own query, and the tables that it references."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Any

import pyarrow as pa
lazy import sqlglot
lazy from sqlglot import exp
lazy from sqlglot.tokens import Token, TokenType

from rainlytics_nb.compiler.query import Query, Selection
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.sql import quote_identifier, quote_literal

RAW_TABLE = "cloudfront_logs"
_RAW_DATABASE = "rainlytics"
_FIRST_TOKENS = ("(", "select", "with", "from", "values", "table", "pivot")


@dataclass(frozen=True)
class UserQuery:
    text: str
    selection: Selection
    #: The tables `events` and `visits`, if `text` references them.
    views: Mapping[str, Query]
    frames: Mapping[str, pa.Table]

    @property
    def raw_scan_count(self) -> int:
        return count_table_references(self.text)[RAW_TABLE]

    def build_sql(self, ctes: Mapping[str, str], raw_table: str) -> str:
        """Return the query with `ctes` defined first, and `raw_table` in place of the raw table's name."""
        edits = [(start, end, raw_table) for name, start, end in _find_tables(self.text) if name == RAW_TABLE]
        tokens = _tokenize_sql(self.text)
        edits += [(token.start, token.end + 1, "") for token in tokens if token.token_type is TokenType.SEMICOLON]
        if ctes:
            # A subquery would lose the user's ORDER BY, so the CTEs join the user's own WITH clause.
            definitions = ", ".join(f"{quote_identifier(name)} AS (\n{select}\n)" for name, select in ctes.items())
            if tokens[0].token_type is TokenType.WITH:
                last_keyword = tokens[1] if tokens[1:] and tokens[1].token_type is TokenType.RECURSIVE else tokens[0]
                edits.append((last_keyword.end + 1, last_keyword.end + 1, f" {definitions},"))
            else:
                edits.append((0, 0, f"WITH {definitions}\n"))
        sql = self.text
        for start, end, replacement in sorted(edits, reverse=True):
            sql = sql[:start] + replacement + sql[end:]
        return sql


def validate_user_sql(text: object) -> None:
    tokens = _tokenize_sql(text) if isinstance(text, str) else []
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    has_many_statements = any(token.token_type is TokenType.SEMICOLON for token in tokens)
    if not tokens or has_many_statements or tokens[0].text.lower() not in _FIRST_TOKENS:
        raise QuestionError("sql() takes the text of one query, which starts with SELECT or WITH and only reads.")


def count_table_references(text: str) -> Counter[str]:
    return Counter(name for name, _, _ in _find_tables(text))


def _tokenize_sql(text: str) -> list[Token]:
    try:
        return sqlglot.tokenize(text, read="duckdb")
    except sqlglot.TokenError:
        raise QuestionError("The query passed to sql() has an unclosed quote or comment. Close it.") from None


@lru_cache(maxsize=16)
def _find_tables(text: str) -> list[tuple[str, int, int]]:
    """Return the lower-case name and the offsets of each table reference."""
    try:
        tables = sqlglot.parse_one(text, read="duckdb").find_all(exp.Table)
        names = [table.parts for table in tables if isinstance(table.this, exp.Identifier)]
        paths = [[(part.name, part.meta["start"], part.meta["end"]) for part in name] for name in names]
    except sqlglot.ParseError, KeyError:
        # The engines accept syntax that sqlglot does not, and they report real errors. Any name may then be a table.
        paths = _list_dotted_names(_tokenize_sql(text))
    references = []
    for path in paths:
        *qualifiers, name = (part.lower() for part, _, _ in path)
        if not qualifiers or (name == RAW_TABLE and qualifiers[-1] == _RAW_DATABASE):
            references.append((name, path[-2:][0][1], path[-1][2] + 1))
    return references


def _list_dotted_names(tokens: list[Token]) -> list[list[tuple[str, int, int]]]:
    paths: list[list[tuple[str, int, int]]] = []
    for previous, token in pairwise(tokens):
        if token.token_type in (TokenType.VAR, TokenType.IDENTIFIER):
            if previous.token_type is not TokenType.DOT or not paths:
                paths.append([])
            paths[-1].append((token.text, token.start, token.end))
    return paths


def build_values_sql(frame: pa.Table) -> str:
    """Return a SELECT of the rows of `frame`, for an engine that cannot register a table."""
    sql_types = [_get_sql_type(field) for field in frame.schema]
    rows = list(zip(*(column.to_pylist() for column in frame.columns), strict=True))
    values = ", ".join(f"ROW({', '.join(map(_quote_cell, row))})" for row in rows or [(None,) * len(sql_types)])
    aliases = [f"column_{index}" for index in range(len(sql_types))]
    columns = (
        f"CAST({alias} AS {sql_type}) AS {quote_identifier(name)}"
        for alias, sql_type, name in zip(aliases, sql_types, frame.column_names, strict=True)
    )
    return f"SELECT {', '.join(columns)} FROM (VALUES {values}) AS frame ({', '.join(aliases)}) WHERE {bool(rows)}"


def _get_sql_type(field: pa.Field) -> str:
    arrow_type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    predicates = {
        "varchar": (pa.types.is_string, pa.types.is_large_string, pa.types.is_null),
        "boolean": (pa.types.is_boolean,),
        "bigint": (pa.types.is_integer,),
        "double": (pa.types.is_floating, pa.types.is_decimal),
        "date": (pa.types.is_date,),
        "timestamp": (pa.types.is_timestamp,),
    }
    for sql_type, type_predicates in predicates.items():
        if any(is_type(arrow_type) for is_type in type_predicates):
            return sql_type
    raise QuestionError(
        f"The column {field.name!r} in tables= has the unsupported type {arrow_type}. "
        "Convert it to text, numbers, dates or booleans."
    )


def _quote_cell(value: Any) -> str:
    return quote_literal(str(value) if isinstance(value, date | Decimal) else value)
