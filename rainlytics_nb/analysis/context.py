"""The two inputs of `run_query`: a site's engine and scope, and a helper's query specification."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pyarrow as pa

from rainlytics_nb.compiler.aggregate import QueryTransform
from rainlytics_nb.compiler.query import Selection
from rainlytics_nb.config.definitions import SavedDefinitions, find_definition, load_definitions
from rainlytics_nb.config.settings import SETTING_FIELDS, Settings
from rainlytics_nb.engines.base import Engine, EngineCapabilities, MissingFieldRange, SourceMetadata, TimeRange
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.dimensions import Dimension, Filter
from rainlytics_nb.model.fields import CORE_FIELDS, VIEWER_HOST
from rainlytics_nb.model.measures import ADDRESS_FIELDS, Measure
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.rules import Rules
from rainlytics_nb.model.scope import Scope
from rainlytics_nb.model.tables import TableSpec
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.periods import Period, PeriodLike, parse_period

type By = str | Sequence[str] | None
type Compare = bool | PeriodLike | tuple[PeriodLike, PeriodLike] | None

_MAX_TIME_MS = 2**53


@dataclass(frozen=True)
class QuerySpec:
    """An aggregate query as a helper declares it, before it is validated against a source."""

    name: str
    title: str
    measures: tuple[Measure, ...]
    #: The dimensions that the helper ranks by. The caller's `by` groups that ranking.
    splits: tuple[Dimension, ...] = ()
    table: TableSpec = TableSpec()  # noqa: RUF009
    predicate: str = "TRUE"
    transform: QueryTransform = QueryTransform()  # noqa: RUF009
    #: Inputs of a formula that are not columns of the result.
    hidden_measures: tuple[Measure, ...] = ()
    #: If True, a measure that can't be computed is an error. If False, its column has missing values.
    requires_all_measures: bool = False
    #: Log fields without which the whole query is an error.
    required_fields: tuple[str, ...] = ()
    rank_by: str | None = None
    is_ranked: bool = True
    fill_buckets: bool = False
    currency: str | None = None
    #: The goal or page that the helper searches for. If it matches nothing, a note suggests similar values.
    target_filter: Filter | None = None
    #: Rewrites the engine's table, keeping its schema, for labels that only Python can compute.
    relabel: Callable[[pa.Table], pa.Table] = lambda table: table
    #: The note for a result in which every total is zero.
    empty_note: Note | None = None
    #: Columns that the helper adds after the query.
    extra_columns: tuple[str, ...] = ()
    by: By = None
    compare: Compare = False
    limit: int | None = None
    rolling: str | None = None

    def with_arguments(self, by: By, compare: Compare = False, limit: int | None = None) -> Self:
        return replace(self, by=by, compare=compare, limit=limit)

    @property
    def column_names(self) -> list[str]:
        """The result's columns, except those that `by` adds."""
        suffixes = ("", "_previous", "_change") if self.compare else ("",)
        measure_names = (measure.name + suffix for measure in self.measures for suffix in suffixes)
        return [*(split.name for split in self.splits), *measure_names, *self.extra_columns]

    @property
    def aggregates(self) -> tuple[Measure, ...]:
        """The measures that the engine computes. Formulas are evaluated from these afterwards."""
        return tuple(measure for measure in (*self.measures, *self.hidden_measures) if not measure.formula)


@dataclass(frozen=True, eq=False)
class QueryContext:
    """An engine, and the period, filters and custom dimensions that apply to every query on it."""

    engine: Engine
    scope: Scope

    @property
    def settings(self) -> Settings:
        return self.engine.settings

    @property
    def rules(self) -> Rules:
        return self.engine.rules

    @property
    def capabilities(self) -> EngineCapabilities:
        return self.engine.capabilities

    @property
    def saved(self) -> SavedDefinitions:
        return load_definitions(self.settings)

    @property
    def default_period(self) -> Period:
        return self.engine.get_default_period()

    @property
    def period(self) -> Period:
        return self.scope.period or self.default_period

    @property
    def filter_dimensions(self) -> list[Dimension]:
        return [dimension_filter.dimension for dimension_filter in self.scope.filters]

    @property
    def filter_fields(self) -> tuple[str, ...]:
        """The log fields that the scope's filters and the `hosts` setting require."""
        fields = (*get_required_fields(self.filter_dimensions), *(ADDRESS_FIELDS if self.scope.rendered_only else ()))
        host_filters = (each for each in self.scope.filters if each.dimension.name == "host")
        hosts = " ".join([*self.settings.hosts, *map(str, host_filters)])
        # Logs without x-host-header still have the distribution's domain name.
        return (*fields, VIEWER_HOST) if hosts and ".cloudfront.net" not in hosts else fields

    @property
    def classification_fields(self) -> tuple[str, ...]:
        """The log fields that determine which requests are counted, and as whose."""
        return (*CORE_FIELDS, *(field for name, field in SETTING_FIELDS.items() if getattr(self.settings, name)))

    def with_scope(self, **changes: Any) -> Self:
        return replace(self, scope=replace(self.scope, **changes))

    def with_period(self, first: PeriodLike, last: PeriodLike | None = None) -> Self:
        settings = self.settings
        return self.with_scope(period=parse_period(first, last, settings.calendar, settings.get_current_time()))

    def with_filters(self, arguments: Mapping[str, Any]) -> Self:
        """Return a context narrowed by the keyword arguments of `Site.where`."""
        values = dict(arguments)
        flags = {name: values.pop(name, None) for name in ("include_bots", "rendered_only")}
        for name, flag in flags.items():
            if flag not in (None, True, False):
                raise QuestionError(f"{name} must be True or False, not {flag!r}.")
        filters = list(self.scope.filters)
        if (segment := values.pop("segment", None)) is not None:
            filters += find_definition("segment", segment, self.saved.segments)[1]
        filters += [self.build_filter(name, value) for name, value in values.items()]
        changed_flags = {name: flag for name, flag in flags.items() if flag is not None}
        return self.with_scope(filters=tuple(dict.fromkeys(filters)), **changed_flags)

    def build_filter(self, name: str, value: object) -> Filter:
        return self.scope.build_filter(name, value, self.rules)

    def build_timeline(self, compare: Compare = False, granularity: str | None = None, window: int = 1) -> Timeline:
        """Return the period and the comparison period that `compare` selects, as the engine can query them."""
        period, now = self.engine.align_period(self.period), self.settings.get_current_time()
        if compare is None or compare is False:
            return Timeline(period, now, None, granularity, window)
        if compare is True or compare == "previous":
            previous = period.get_previous()
        elif compare == "year":
            previous = period.get_year_earlier()
        else:
            first, last = compare if isinstance(compare, tuple | list) and len(compare) == 2 else (compare, None)
            try:
                previous = parse_period(first, last, period.calendar, now)
            except QuestionError as error:
                raise QuestionError(f'compare= takes True, "year" or a period. {error}') from None
        return Timeline(period, now, self.engine.align_period(previous), granularity, window)

    def build_selection(self, table: TableSpec, timeline: Timeline) -> Selection:
        if table.name == "events":
            table = replace(table, include_bots=self.scope.include_bots)
        return Selection(table, timeline, self.scope.filters, self.scope.rendered_only)

    def get_source_metadata(self, ranges: Sequence[TimeRange] | None = None) -> SourceMetadata:
        """Return the source's fields and coverage in `ranges`, which default to the period. Runs no query."""
        source = self.engine.get_metadata([(self.period.start, self.period.end)] if ranges is None else ranges)
        requires_host = self.settings.hosts and self.capabilities.supports_request_queries
        if requires_host and source.coverage and VIEWER_HOST not in source.fields:
            missing = MissingFieldRange(VIEWER_HOST, 0, _MAX_TIME_MS, affects_all_records=True)
            return replace(source, missing_field_ranges=(*source.missing_field_ranges, missing))
        return source


def get_required_fields(items: Iterable[Dimension | Measure]) -> tuple[str, ...]:
    return tuple(field for item in items for field in item.required_fields)
