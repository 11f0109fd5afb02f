"""The queries behind statistical tests: `explain()`, `anomalies()` and `compare_conversions()`."""

from dataclasses import dataclass
from functools import cached_property

from rainlytics_nb.compiler.query import Query, compile_dimension
from rainlytics_nb.model.dimensions import Dimension, DimensionLevel
from rainlytics_nb.model.measures import Measure
from rainlytics_nb.model.timeline import QueryPeriod, Timeline
from rainlytics_nb.periods import DAY_MS
from rainlytics_nb.sql import CteBuilder, GroupAggregates
from rainlytics_nb.sql.expressions import build_and, build_case, build_if

_SUMS = "count(amount) AS units, sum(amount) AS total, sum(amount * amount) AS squares"


@dataclass(frozen=True)
class VarianceQuery(Query):
    """Returns the number of `units`, and the sum (`total`) and sum of `squares` of their amounts.

    A unit is an independent observation: a visit or, for a distinct count, the counted value.
    """

    measure: Measure
    dimensions: tuple[Dimension, ...]

    @property
    def _columns(self) -> dict[str, str]:
        return {f"dimension_{index}": compile_dimension(dimension) for index, dimension in enumerate(self.dimensions)}

    @property
    def _unit(self) -> str:
        # `visitor` is a random 60-bit integer, so the sum identifies the pair. Without it, each event is a unit.
        return self.measure.argument if self.measure.function == "distinct" else "coalesce(visitor + visit_ms, time_ms)"

    @property
    def _amount(self) -> str:
        if self.measure.function in ("count", "distinct"):
            return "1e0"
        return f"CAST({self.measure.argument} AS double) / {self.measure.divisor}"

    @property
    def _predicate(self) -> str:
        not_null = (f"{value} IS NOT NULL" for value in (self._unit, self._amount))
        return build_and([self.selection.predicate, self.measure.predicate, *not_null])


@dataclass(frozen=True)
class BreakdownQuery(VarianceQuery):
    """Both periods, grouped by each of `grouping_sets`. The column `part` is the set's index.

    For a distinct count, `units` is the count, and `total` divides each unit among its rows so that it is additive.
    """

    #: How many of the leading dimensions need a grouping set of their own.
    candidate_count: int

    @property
    def grouping_sets(self) -> list[tuple[int, ...]]:
        """Sets of dimension indices. The first sums to the total, and the last has every dimension.

        A candidate's sums come from the first set that contains it. Dimensions that are constant within a unit share
        one set, which saves a pass over the units for each.
        """
        joint = tuple(range(len(self.dimensions)))
        if self.measure.is_visit_level:
            return [joint]
        is_by_visit = self.measure.function != "distinct"
        candidates = range(self.candidate_count)
        shared = tuple(i for i in candidates if is_by_visit and self.dimensions[i].level is DimensionLevel.VISIT)
        return [shared, *((i,) for i in candidates if i not in shared), joint]

    def _build_sql(self, builder: CteBuilder) -> str:
        self.selection.add_steps(builder)
        is_distinct = self.measure.function == "distinct"
        # A single-event visit needs no key, so all of them are aggregated as one group.
        unit = self._unit if is_distinct else build_if("visit_events > 1", self._unit)
        columns = {"unit": unit, "row_amount": self._amount, "joint": "TRUE", **self._columns}
        builder.select_columns("counted", "period_index", where=self._predicate, **columns)
        names = list(self._columns)
        name_list = ", ".join(names)
        if self.measure.is_visit_level:
            builder.add_columns("units", amount="row_amount")
            select = f"SELECT period_index, 0 AS part, {name_list}, {_SUMS}"
            return builder.build_query(f"{select}\nFROM {builder.last_step}\nGROUP BY period_index, {name_list}")
        share = "row_amount"
        if is_distinct:
            unit_sizes = GroupAggregates(("period_index", "unit"), {"unit_rows": ("count", "1")})
            builder.add_group_aggregates("unit_sizes", unit_sizes)
            share = "row_amount / unit_rows"
        *marginal_sets, _ = ([names[i] for i in part] for part in self.grouping_sets)
        sets = [*(["unit", *keys] for keys in marginal_sets), [*["unit"] * (not is_distinct), "joint", *names]]
        markers = [("joint", len(marginal_sets))]
        markers += [(keys[0], index) for index, keys in enumerate(marginal_sets) if index]
        part = build_case(((f"grouping({marker}) = 0", str(index)) for marker, index in markers), "0")
        builder.add_step(
            "units",
            f"SELECT period_index, {part} AS part, {name_list}, sum({share}) AS amount,\n"
            f"  {build_if('unit IS NULL', 'count(*)', '1')} AS size,\n"
            f"  {build_if('unit IS NULL', 'sum(row_amount * row_amount)', f'sum({share}) * sum({share})')} AS square\n"
            f"FROM {builder.last_step}\n"
            f"GROUP BY GROUPING SETS ({', '.join('(period_index, ' + ', '.join(keys) + ')' for keys in sets)})",
        )
        return builder.build_query(
            f"SELECT period_index, part, {name_list}, sum(size) AS units,\n"
            "  sum(amount) AS total, sum(square) AS squares\n"
            f"FROM {builder.last_step}\nGROUP BY period_index, part, {name_list}"
        )


@dataclass(frozen=True)
class HistoryQuery(VarianceQuery):
    """Each bucket grouped by the dimensions, with the `missing_address_count` of its rows.

    Rows with a `day` give instead the `first_ms` and `last_ms` of that UTC day's unfiltered events.
    """

    def _build_sql(self, builder: CteBuilder) -> str:
        self.selection.add_steps(builder)
        columns = {"unit": self._unit, "row_amount": self._amount, **self._columns}
        masked = {name: build_if(self._predicate, value) for name, value in columns.items()}
        day = builder.dialect.quotient("time_ms", DAY_MS)
        builder.select_columns("counted", "bucket", "time_ms", "has_address_field", day=day, **masked)
        keys = ", ".join(["bucket", *self._columns])
        amount = "max(row_amount)" if self.measure.function == "distinct" else "sum(row_amount)"
        builder.add_step(
            "units",
            f"SELECT day, {keys}, {amount} AS amount, min(time_ms) AS earliest, max(time_ms) AS latest,\n"
            f"  count(*) FILTER (WHERE NOT has_address_field) AS no_address_count\n"
            f"FROM {builder.last_step}\nGROUP BY GROUPING SETS (({keys}, unit), (day))",
        )
        return builder.build_query(
            f"SELECT day, {keys}, {_SUMS},\n"
            "  sum(no_address_count) AS missing_address_count, min(earliest) AS first_ms, max(latest) AS last_ms\n"
            f"FROM {builder.last_step}\nGROUP BY day, {keys}"
        )


class IndependentPeriods(Timeline):
    """Two periods for comparing rates, so an unfinished one does not shorten the other."""

    @cached_property
    def periods(self) -> tuple[QueryPeriod, ...]:
        periods = filter(None, (self.period, self.previous))
        return tuple(QueryPeriod(period.truncate_at(self.now), None, period.start) for period in periods)


@dataclass(frozen=True)
class ContrastQuery(Query):
    """Returns one row: `visitors_N` and `converted_N` for each of two groups, and the visitors `shared` by both."""

    #: For each group: the rows that make their visitor a member, and the rows that meet the goal.
    member_predicates: tuple[str, ...]
    goal_predicates: tuple[str, ...]

    def _build_sql(self, builder: CteBuilder) -> str:
        self.selection.add_steps(builder)
        flags, counts = [], ["count(*) FILTER (WHERE member_0 AND member_1) AS shared"]
        for index, (member, goal) in enumerate(zip(self.member_predicates, self.goal_predicates, strict=True)):
            flags.append(f"bool_or(period_index = {index} AND {member}) AS member_{index}")
            flags.append(f"bool_or(period_index = {index} AND {goal}) AS met_{index}")
            counts.append(f"count(*) FILTER (WHERE member_{index}) AS visitors_{index}")
            counts.append(f"count(*) FILTER (WHERE member_{index} AND met_{index}) AS converted_{index}")
        select = f"SELECT {', '.join(flags)}\nFROM {builder.last_step}\nWHERE visitor IS NOT NULL GROUP BY visitor"
        builder.add_step("memberships", select)
        return builder.build_query(f"SELECT {', '.join(counts)}\nFROM {builder.last_step}")
