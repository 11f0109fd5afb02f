"""Builds a query as a linear sequence of CTEs, called steps. Each step reads the previous one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, Self

from rainlytics_nb.sql.dialects import Dialect
from rainlytics_nb.sql.expressions import build_if
from rainlytics_nb.sql.quoting import quote_literal


class GroupAggregates(NamedTuple):
    """Aggregates over the rows that share `keys` and match `predicate`, added to every row with those keys.

    Each aggregate is a function name and its arguments. It is NULL, or 0 for a count, if no row matches.
    """

    keys: Sequence[str]
    aggregates: Mapping[str, tuple[str, ...]]
    predicate: str = "TRUE"


@dataclass
class _Step:
    sql: str
    is_materialized: bool = False
    optional_columns: Mapping[str, str] | None = None


def _build_select(existing_columns: Sequence[str], columns: Mapping[str, str]) -> str:
    return "SELECT " + ",\n  ".join([*existing_columns, *(f"{sql} AS {name}" for name, sql in columns.items())])


class CteBuilder:
    """Builds one WITH clause. On Athena each step is referenced once, so the logs are scanned once."""

    def __init__(self, dialect: Dialect, source: str) -> None:
        self.dialect = dialect
        self.last_step = source
        #: The names that `select_columns` has assigned. Every other column of `source` is unchanged.
        self.derived_columns: set[str] = set()
        self._steps: dict[str, _Step] = {}

    def add_step(self, name: str, select: str) -> None:
        """Append `select`, which reads `self.last_step`."""
        self.last_step = f"{name}_{len(self._steps) + 1}"
        self._steps[self.last_step] = _Step(select)

    def materialize_step(self) -> None:
        """Mark the last CTE as MATERIALIZED, so that DuckDB evaluates it once. Has no effect on Athena."""
        self._steps[self.last_step].is_materialized = True

    def add_columns(self, name: str, /, **columns: str) -> None:
        self.select_columns(name, "*", **columns)

    def add_optional_columns(self, name: str, /, **columns: str) -> None:
        """Add only the `columns` that later SQL references, which saves planning time."""
        self.add_step(name, f"FROM {self.last_step}")
        self._steps[self.last_step].optional_columns = columns

    def select_columns(self, name: str, /, *existing_columns: str, where: str = "", **columns: str) -> None:
        self.derived_columns |= columns.keys()
        where_clause = f"\nWHERE {where}" if where else ""
        self.add_step(name, f"{_build_select(existing_columns, columns)}\nFROM {self.last_step}{where_clause}")

    def filter_rows(self, name: str, where: str) -> None:
        if where != "TRUE":
            self.select_columns(name, "*", where=where)

    def unnest_array(self, name: str, array: str, item: str, position: str) -> None:
        self.add_step(name, self.dialect.build_unnest(self.last_step, array, item, position))

    def repeat_rows(self, name: str, column: str, count: int) -> None:
        """Repeat each row `count` times, and number the copies from 0 in `column`."""
        values = ", ".join(f"({index})" for index in range(count))
        self.add_step(name, f"SELECT * FROM {self.last_step} CROSS JOIN (VALUES {values}) AS copies ({column})")

    def add_group_aggregates(self, name: str, *groups: GroupAggregates) -> None:
        """Add the aggregates with GROUP BY and a join, or with window functions if a join would rescan the logs."""
        if groups and self.dialect.can_reuse_steps:
            self._join_group_aggregates(name, groups)
            return
        for keys, aggregates, predicate in groups:
            window = f"OVER (PARTITION BY {', '.join(keys)})"
            columns = {
                column: f"{function}({', '.join(build_if(predicate, value) for value in arguments)}) {window}"
                for column, (function, *arguments) in aggregates.items()
            }
            self.add_columns(name, **columns)

    @contextmanager
    def join_window_subquery(
        self, key_columns: Sequence[str], output_columns: Sequence[str], predicate: str = "TRUE"
    ) -> Iterator[None]:
        """Wrap steps whose window functions compute `output_columns` for the rows that match `predicate`.

        DuckDB sorts only those rows, without the other columns, and joins the result back on `key_columns`.
        The windows must partition those rows from the rest, for which `output_columns` are undefined.
        """
        if not self.dialect.can_reuse_steps:
            yield
            return
        source = self.last_step
        self.filter_rows("window_input", predicate)
        yield
        self.select_columns("window_output", *key_columns, *output_columns)
        self.materialize_step()
        self.add_step("joined", f"SELECT * FROM {source} LEFT JOIN {self.last_step} USING ({', '.join(key_columns)})")

    def build_query(self, select: str) -> str:
        """Return the whole query, ending in `select`, which reads `self.last_step`."""
        ctes: list[str] = []
        for name, step in reversed(self._steps.items()):
            body = step.sql
            if step.optional_columns:
                later_sql = "".join([*ctes, select]).lower()
                # A user's SQL can select columns by pattern, with COLUMNS().
                uses_pattern = "columns" in later_sql
                used = {key: sql for key, sql in step.optional_columns.items() if uses_pattern or key in later_sql}
                body = f"{_build_select(['*'], used)}\n{body}"
            hint = f"{'' if step.is_materialized else 'NOT '}MATERIALIZED " if self.dialect.can_reuse_steps else ""
            ctes.insert(0, f"{name} AS {hint}(\n{body}\n)")
        return f"WITH {', '.join(ctes)}\n{select}" if ctes else select

    def _join_group_aggregates(self, name: str, groups: Sequence[GroupAggregates]) -> None:
        source = self.last_step
        columns, joins = [f"{source}.*"], []
        for keys, aggregates, predicate in groups:
            key_by_alias = {f"key_{len(self._steps)}_{index}": key for index, key in enumerate(keys)}
            expressions = [f"{key} AS {alias}" for alias, key in key_by_alias.items()]
            for column, (function, *arguments) in aggregates.items():
                expressions.append(f"{function}({', '.join(arguments)}) AS {column}")
                columns.append(f"coalesce({column}, 0) AS {column}" if function == "count" else column)
            self.add_step("groups", f"SELECT {', '.join(expressions)} FROM {source} WHERE {predicate} GROUP BY ALL")
            self.materialize_step()
            keys_match = " AND ".join(f"{key} IS NOT DISTINCT FROM {alias}" for alias, key in key_by_alias.items())
            joins.append(f"LEFT JOIN {self.last_step} ON {keys_match}")
        self.add_step(name, "\n".join([f"SELECT {', '.join(columns)}", f"FROM {source}", *joins]))


class Lookup(NamedTuple):
    """Steps that compute `outputs` from the `keys` columns alone.

    Log values repeat, so the DuckDB engine evaluates a lookup once for each distinct key. Athena evaluates it per row.
    """

    keys: Sequence[str]
    add_steps: Callable[[CteBuilder], None]
    outputs: Sequence[str]
    #: True if nearly every request has a different key, so that deduplicating the keys gains nothing.
    has_unique_keys: bool = False

    @classmethod
    def from_columns(cls, keys: Sequence[str], /, **columns: str) -> Self:
        """Create a lookup with a single step."""
        names = tuple(columns)
        return cls(keys, lambda builder: builder.add_columns(names[0], **columns), names)


class MapStep(NamedTuple):
    """Computes the value `name` from two earlier values: `text`, `kind` or those of earlier steps."""

    name: str
    first_input: str
    second_input: str
    build_sql: Callable[[str, str], str]


class ColumnMap(NamedTuple):
    """Applies the same steps to several text columns, with one copy of their SQL. The last step is the result."""

    #: The input column of each output column, with the constant that the steps read as `kind`.
    columns: Mapping[str, tuple[str, str]]
    steps: Sequence[MapStep]

    @property
    def keys(self) -> list[str]:
        return [name for name, _ in self.columns.values()]

    def add_steps(self, builder: CteBuilder) -> None:
        """Add the output columns, by mapping an array of each row's inputs."""
        texts = ", ".join(f"CAST({name} AS varchar)" for name in self.keys)
        kinds = ", ".join(quote_literal(kind) for _, kind in self.columns.values())
        builder.add_columns("map_input", text_array=f"ARRAY[{texts}]", kind_array=f"ARRAY[{kinds}]")
        for name, first, second, build_sql in self.steps:
            array = builder.dialect.zip_arrays(f"{first}_array", f"{second}_array", build_sql)
            builder.add_columns(name, **{f"{name}_array": array})
        outputs = {name: f"{self.steps[-1].name}_array[{index}]" for index, name in enumerate(self.columns, 1)}
        builder.add_columns("map_output", **outputs)

    def add_row_steps(self, builder: CteBuilder) -> None:
        """Add the steps to a table that has a row for each input, with the columns `text` and `kind`."""
        for name, first, second, build_sql in self.steps:
            builder.add_columns(name, **{name: build_sql(first, second)})
