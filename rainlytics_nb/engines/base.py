"""The interface that every engine implements, and the values that it returns."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from rainlytics_nb.compiler.aggregate import AggregateQuery
from rainlytics_nb.compiler.query import Query
from rainlytics_nb.compiler.user_sql import UserQuery
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.budget import compute_transfer_usd, format_megabytes, format_usd
from rainlytics_nb.engines.overwrite_guard import protect_config
from rainlytics_nb.errors import QuestionError, format_count
from rainlytics_nb.model.dimensions import Filter
from rainlytics_nb.model.goals import Goal
from rainlytics_nb.model.notes import Note
from rainlytics_nb.model.rules import RULES
from rainlytics_nb.model.scope import Scope
from rainlytics_nb.model.timeline import Timeline
from rainlytics_nb.periods import Period
from rainlytics_nb.sql import Dialect, DuckDBDialect
lazy from rainlytics_nb.sources.s3 import S3Bucket

#: An inclusive start and an exclusive end, in epoch milliseconds.
type TimeRange = tuple[int, int]


@dataclass(frozen=True)
class EngineCapabilities:
    """What an engine supports. Callers test these flags, never an engine's type."""

    #: Each query costs money, so run only the queries that the user requests.
    is_metered: bool = False
    #: Listing or reading the logs sends requests that AWS bills.
    is_remote: bool = False
    #: False for stored summaries, which have no individual requests, events or visits.
    supports_request_queries: bool = True
    #: The engine has only the days that `pull()` copied.
    is_snapshot: bool = False


@dataclass(frozen=True)
class Cost:
    """What a query cost. Local queries are free."""

    bytes_scanned: int = 0
    usd: float = 0.0

    def __str__(self) -> str:
        return f"{format_megabytes(self.bytes_scanned)} scanned, USD {self.usd:.5f}" if self.usd else "free"


@dataclass(frozen=True, repr=False)
class Estimate(Cost):
    """What one query would cost, computed from the sizes of the objects that it would read."""

    objects: int = 0
    #: What `pull()` would cost, which is mostly the download.
    pull_usd: float = 0.0
    #: None if the budget has no limit.
    budget_left: float | None = None

    def __str__(self) -> str:
        remaining = "" if self.budget_left is None else f"; {format_usd(self.budget_left)} of the budget is left"
        return self._format_price() + remaining if self.usd else "free"

    def __repr__(self) -> str:
        return f"<Estimate {self}>"

    def _format_price(self) -> str:
        scan = f"up to {format_megabytes(self.bytes_scanned)} in {format_count(self.objects, 'object')}"
        return f"about {format_usd(self.usd)} a question ({scan}), or {format_usd(self.pull_usd)} to pull"


@dataclass(frozen=True)
class Finding:
    """One row of `health()`."""

    check: str
    count: int | None = None
    object: str | None = None
    detail: str | None = None


@dataclass(frozen=True)
class MissingFieldRange:
    """Consecutive UTC days on which some or all records lack a field that other records have."""

    field: str
    start: int
    end: int
    affects_all_records: bool


@dataclass(frozen=True)
class SourceMetadata:
    """What is known about a source in some time ranges without running a query."""

    #: The fields that at least one record has.
    fields: frozenset[str]
    #: The fields that every record is known to have.
    complete_fields: frozenset[str]
    #: The UTC days from the first record to the last, minus any part of the first or last day that the logs are
    #: known to miss. None if there are no records.
    coverage: TimeRange | None
    #: Warnings that apply to every result.
    notes: tuple[Note, ...] = ()
    may_have_multiple_hosts: bool = True
    #: The format is that of CloudFront's legacy logs, which can take an hour to arrive.
    is_legacy: bool = False
    missing_field_ranges: tuple[MissingFieldRange, ...] = ()
    #: The hosts of all loaded records, in any time range. Empty if only a query could list them.
    hosts: frozenset[str] = frozenset()


@dataclass(frozen=True)
class QueryResult:
    table: pa.Table
    sql: str
    cost: Cost = Cost()
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True)
class SummaryQueryOptions:
    """The inputs of a summary lookup that an `AggregateQuery` holds only as SQL, or not at all."""

    scope: Scope
    #: The event or path that the helper counts. For `conversions()` it selects the rollup.
    target_filter: Filter | None
    limit: int | None
    #: The helper ranks its rows, so the stored row limit applies.
    is_ranking: bool
    #: Return every combination of labels in every bucket.
    fill_buckets: bool
    #: Raise an error for a measure that is not stored, instead of returning missing values.
    requires_all_measures: bool


class Engine(ABC):
    """Executes queries against one source. The defaults suit a free engine over logs."""

    capabilities = EngineCapabilities()
    dialect: Dialect = DuckDBDialect()

    def __init__(self, label: str, settings: Settings) -> None:
        self.label = label
        #: The canonical name of the source, which does not depend on how its location was written.
        self.identity = label
        self.settings = settings
        self.rules = RULES[settings.rules]
        if settings.config:
            protect_config(settings.config)

    @abstractmethod
    def get_default_period(self) -> Period:
        """Return the period that a site covers until `during()` is called."""

    @abstractmethod
    def get_metadata(self, ranges: Sequence[TimeRange]) -> SourceMetadata: ...

    @abstractmethod
    def get_findings(self, ranges: Sequence[TimeRange]) -> list[Finding]:
        """Return the rows of `health()` that need no query."""

    @abstractmethod
    def execute_query(self, query: Query) -> QueryResult: ...

    @abstractmethod
    def refresh(self) -> None:
        """Pick up changes in the source."""

    def execute_sql(self, query: UserQuery) -> QueryResult:
        raise QuestionError(f"sql() needs the logs, and this site is {self.label}. Open them with rl.logs().")

    def execute_saved_query(self, name: str) -> QueryResult:
        raise QuestionError(
            f"saved_query({name!r}) needs Athena, and this site is {self.label}. Open the table with rl.athena()."
        )

    def estimate_cost(self, ranges: Sequence[TimeRange]) -> Estimate:
        return Estimate()

    def pull(self, timeline: Timeline) -> Engine:
        """Return an engine that runs queries about `timeline` for free."""
        return self

    def align_period(self, period: Period) -> Period:
        """Return the largest part of `period` whose boundaries the engine can resolve."""
        return period

    def validate_goal(self, goal: Goal) -> None:  # noqa: B027
        """Raise `QuestionError` if the engine cannot count conversions of `goal`."""

    def query_summaries(
        self, query: AggregateQuery, options: SummaryQueryOptions
    ) -> tuple[AggregateQuery, SourceMetadata, QueryResult]:
        """Evaluate `query` on an engine that does not support request queries.

        Coverage differs between rollups, so this also returns the query trimmed to what is stored, and its metadata.
        """
        raise NotImplementedError

    def list_stored_goals(self) -> list[str]:
        """Return the names of the goals whose conversions are stored as summaries."""
        return []


class TransferMeter:
    """Measures the cost of downloads from `bucket`, which is None for a local source."""

    def __init__(self, bucket: S3Bucket | None) -> None:
        self._bucket = bucket
        self._byte_count = self._object_count = 0

    def take_cost(self) -> Cost:
        """Return the cost of the downloads since the previous call."""
        if self._bucket is None:
            return Cost()
        new_bytes = self._bucket.bytes_fetched - self._byte_count
        new_objects = self._bucket.objects_fetched - self._object_count
        self._byte_count += new_bytes
        self._object_count += new_objects
        return Cost(new_bytes, compute_transfer_usd(new_bytes, new_objects))
