"""Measures grouped by dimensions, with their totals and the comparison period, as one query."""

from dataclasses import dataclass, field

from rainlytics_nb.compiler.query import Query, Selection, compile_dimension
from rainlytics_nb.model.dimensions import Dimension
from rainlytics_nb.model.measures import Measure
from rainlytics_nb.sql import CteBuilder, Dialect
from rainlytics_nb.sql.expressions import build_and, build_if, build_or


@dataclass(frozen=True)
class QueryTransform:
    """CTEs that a helper inserts before aggregation. The base class only applies the filters."""

    #: Set if passive events are needed in only one of the periods.
    passive_range: tuple[int, int] | None = field(default=None, kw_only=True)

    @property
    def margins(self) -> tuple[int, int]:
        return 0, 0

    def add_context_steps(self, builder: CteBuilder) -> None:
        """Add steps over the unfiltered rows in the period and its margins."""

    def add_filter_steps(self, builder: CteBuilder, selection: Selection) -> None:
        """Add the steps that apply the filters. The rows are in the period, and have `period_index` and `bucket`."""
        builder.filter_rows("filtered", selection.predicate)


@dataclass(frozen=True)
class AggregateQuery(Query):
    """Returns `period_index`, `bucket` if there is one, `dimension_N`, `is_total`, `measure_N` and `total_N`.

    A NULL measure, like an absent row, means that there was nothing to count. NaN means that the value is unknown.
    """

    measures: tuple[Measure, ...]
    dimensions: tuple[Dimension, ...] = ()
    predicate: str = "TRUE"
    transform: QueryTransform = QueryTransform()
    helper_name: str = ""

    @property
    def margins(self) -> tuple[int, int]:
        return self.transform.margins

    @property
    def passive_ranges(self) -> list[tuple[int, int]]:
        passive_range = None if self.selection.rendered_only else self.transform.passive_range
        return [passive_range] if passive_range else self.ranges

    def _build_sql(self, builder: CteBuilder) -> str:
        self.transform.add_context_steps(builder)
        self.selection.add_steps(builder)
        self.transform.add_filter_steps(builder, self.selection)
        dimensions = {
            f"dimension_{index}": compile_dimension(dimension) for index, dimension in enumerate(self.dimensions)
        }
        any_predicate = build_or(measure.predicate for measure in self.measures)
        builder.select_columns("counted", "*", where=build_and([self.predicate, any_predicate]), **dimensions)

        timeline = self.selection.timeline
        keys = [*(["bucket"] if timeline.granularity else []), *dimensions]
        # A rolling window puts each row in many groups.
        is_grouped = bool(keys) and timeline.window == 1
        aggregates = []
        for index, measure in enumerate(self.measures):
            # If every remaining row meets the predicate, testing it again only costs time.
            predicate = "TRUE" if any_predicate == build_or([measure.predicate]) else measure.predicate
            aggregates.append(f"{compile_measure(builder.dialect, measure, predicate, is_grouped)} AS measure_{index}")
            if measure.total_predicate:
                total = compile_measure(builder.dialect, measure, measure.total_predicate, is_grouped)
                aggregates.append(f"{total} AS total_{index}")
        is_total = f"grouping({keys[0]}) = 1" if keys else "TRUE"
        # A constant key still slows the grouping.
        period_keys = ["period_index"] if timeline.previous else []
        sets = [[*period_keys, *keys], [*period_keys, *["in_total"] * (timeline.window > 1)]] if keys else [period_keys]
        groups = ", ".join(f"({', '.join(set_keys)})" for set_keys in sets)
        columns = ",\n  ".join([*(period_keys or ["0 AS period_index"]), *keys, f"{is_total} AS is_total", *aggregates])
        having = f"\nHAVING NOT {is_total} OR in_total" if timeline.window > 1 else ""
        group_by = f"GROUP BY GROUPING SETS ({groups}){having}"
        return builder.build_query(f"SELECT {columns}\nFROM {builder.last_step}\n{group_by}")


def compile_measure(dialect: Dialect, measure: Measure, predicate: str, is_grouped: bool) -> str:
    if measure.function == "percentile":
        return dialect.percentile(measure.argument, measure.percent, predicate)
    if measure.function in ("custom", "custom_sum"):
        return measure.argument
    if measure.function == "varies":
        least, greatest = (f"{function}({measure.argument}) FILTER (WHERE {predicate})" for function in ("min", "max"))
        return build_if(f"{least} < {greatest}", "1", "0")
    if measure.function == "distinct":
        return dialect.count_distinct(measure.argument, predicate, is_grouped)
    template = {"count": "count({})", "sum": "sum({})", "mean": "avg(CAST({} AS double))"}[measure.function]
    # DuckDB evaluates CASE faster than FILTER.
    return template.format(
        measure.argument
        if predicate == "TRUE"
        else build_if(predicate, "1" if measure.argument == "*" else measure.argument)
    )
