"""Validates an Athena workgroup and executes queries in it through PyAthena, within the budget."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import boto3
import pyarrow as pa
import pyathena
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from pyathena.cursor import Cursor
from pyathena.model import AthenaQueryExecution
from pyathena.util import RetryConfig

from rainlytics_nb.config.settings import Settings
from rainlytics_nb.engines.athena import result_reader
from rainlytics_nb.engines.base import Cost, Estimate
from rainlytics_nb.engines.budget import Budget, compute_scan_usd, compute_transfer_usd, format_megabytes, format_usd
from rainlytics_nb.engines.progress import show_progress
from rainlytics_nb.errors import BudgetError, QuestionError, RainlyticsError, SourceError, suggest_name
from rainlytics_nb.sources.aws import create_client, get_error_code, translate_aws_errors

MAX_QUERY_BYTES = 262_144

_MAX_ATTEMPTS = 4
_ENGINE_VERSION = "Athena engine version 3"
_STAGING_VARIABLE = "AWS_ATHENA_S3_STAGING_DIR"
_SAVED_QUERY_PREFIX = "rainlytics-"
_SQL_ERROR_PREFIXES = (
    *("SYNTAX_ERROR", "COLUMN_NOT_FOUND", "TABLE_NOT_FOUND", "SCHEMA_NOT_FOUND", "FUNCTION_NOT_FOUND"),
    *("TYPE_MISMATCH", "INVALID_", "EXPRESSION_NOT_", "AMBIGUOUS_NAME", "DIVISION_BY_ZERO", "line "),
)

# PyAthena logs a traceback for each error that it raises, and this module translates those errors instead.
logging.getLogger("pyathena").addHandler(logging.NullHandler())


class Workgroup:
    def __init__(self, session: boto3.Session, region: str | None, name: str, database: str) -> None:
        self.name = name
        with _translate_pyathena_errors(f"open the Athena workgroup {name!r}"):
            self._connection = pyathena.connect(
                session=session,
                region_name=region,
                work_group=name,
                schema_name=database,
                s3_staging_dir="",
                poll_interval=0.25,
                config=Config(retries={"mode": "standard"}, connect_timeout=10),
                retry_config=RetryConfig(attempt=_MAX_ATTEMPTS),
                converter=result_reader.StringConverter(),
                result_fetcher="GetQueryResults",
            )
            self._client = self._connection.client
            configuration = self._read_configuration()
        self.s3_client = create_client(session, "s3", region)
        #: The maximum number of bytes that one query may scan.
        self.cutoff_bytes: int | None = configuration.get("BytesScannedCutoffPerQuery")
        engine = configuration.get("EngineVersion", {}).get("EffectiveEngineVersion", _ENGINE_VERSION)
        if engine != _ENGINE_VERSION:
            raise SourceError(
                f"The workgroup {name!r} runs on {engine}, and these queries are written for {_ENGINE_VERSION}. "
                "Pass another workgroup=, or change this workgroup's engine version."
            )
        self._staging_url = None
        has_location = configuration.get("ResultConfiguration", {}).get("OutputLocation")
        if not has_location and not configuration.get("ManagedQueryResultsConfiguration", {}).get("Enabled"):
            self._staging_url = os.environ.get(_STAGING_VARIABLE)
            if not self._staging_url:
                raise SourceError(
                    f"The workgroup {name!r} has no query result location. Configure one or enable managed "
                    f"results, set {_STAGING_VARIABLE} to an s3:// prefix, or pass another workgroup=."
                )

    def execute_sql(
        self, sql: str, on_poll: Callable[[AthenaQueryExecution], None], database: str | None = None
    ) -> Cursor:
        """Run `sql` and wait for it. Any exception during the wait, including an interrupt, cancels the query."""
        if (size := len(sql.encode())) > MAX_QUERY_BYTES:
            raise QuestionError(
                f"The query has {size:,} bytes of SQL, and Athena accepts at most {MAX_QUERY_BYTES:,}. "
                "Use fewer values in its filters, or pull() the period and query the copy."
            )
        last_poll: AthenaQueryExecution | None = None

        def record_poll(execution: AthenaQueryExecution) -> None:
            nonlocal last_poll
            last_poll = execution
            on_poll(execution)

        cursor = self._connection.cursor(on_poll=record_poll, schema_name=database or self._connection.schema_name)
        try:
            with _translate_pyathena_errors("run the query on Athena"):
                try:
                    # With this style and no parameters, PyAthena sends the SQL unchanged.
                    return cursor.execute(sql, s3_staging_dir=self._staging_url, paramstyle="qmark")
                except pyathena.Error as error:
                    if last_poll and last_poll.state in ("FAILED", "CANCELLED"):
                        raise self._build_query_error(last_poll.state_change_reason or last_poll.state) from None
                    cause = error.__cause__
                    if isinstance(cause, ClientError) and get_error_code(cause) == "InvalidRequestException":
                        raise self._build_query_error(cause.response["Error"]["Message"]) from None
                    raise
        finally:
            if cursor.query_id and not (last_poll and last_poll.state in AthenaQueryExecution.TERMINAL_STATES):
                # An error here would hide the more informative one that ended the wait.
                with suppress(BotoCoreError, ClientError):
                    self._client.stop_query_execution(QueryExecutionId=cursor.query_id)

    def get_saved_query(self, name: str) -> tuple[str, str]:
        """Return the query's SQL and database. `name` may omit the prefix "rainlytics-"."""
        saved_queries: dict[str, tuple[str, str]] = {}
        with _translate_pyathena_errors(f"read the queries saved in the workgroup {self.name!r}"):
            for page in self._client.get_paginator("list_named_queries").paginate(WorkGroup=self.name):
                if ids := page["NamedQueryIds"]:
                    queries = self._client.batch_get_named_query(NamedQueryIds=ids)["NamedQueries"]
                    saved_queries |= {query["Name"]: (query["QueryString"], query["Database"]) for query in queries}
        if query := saved_queries.get(name) or saved_queries.get(f"{_SAVED_QUERY_PREFIX}{name}"):
            return query
        names = sorted(saved_name.removeprefix(_SAVED_QUERY_PREFIX) for saved_name in saved_queries)
        hint = suggest_name(name.removeprefix(_SAVED_QUERY_PREFIX), names)
        raise QuestionError(f"The workgroup {self.name!r} has no saved query {name!r}. {hint}")

    def build_cutoff_error(self, message_prefix: str) -> BudgetError:
        limit = f" of {format_megabytes(self.cutoff_bytes)}" if self.cutoff_bytes else ""
        return BudgetError(
            f"{message_prefix} the scan cutoff{limit} that the workgroup {self.name!r} sets for one query. "
            "Choose a shorter period with during(), or raise the workgroup's BytesScannedCutoffPerQuery."
        )

    def _read_configuration(self) -> dict:
        try:
            description = self._client.get_work_group(WorkGroup=self.name)["WorkGroup"]
        except self._client.exceptions.InvalidRequestException:
            raise SourceError(
                f"There is no Athena workgroup {self.name!r} in {self._client.meta.region_name}. "
                "Check region= and workgroup= (or RAINLYTICS_WORKGROUP)."
            ) from None
        if description.get("State") == "DISABLED":
            raise SourceError(f"The workgroup {self.name!r} is disabled. Enable it, or pass another workgroup=.")
        return description.get("Configuration", {})

    def _build_query_error(self, reason: str) -> RainlyticsError:
        def reason_contains(*phrases: str) -> bool:
            return any(phrase in reason.lower() for phrase in phrases)

        if reason.startswith(_SQL_ERROR_PREFIXES):
            return QuestionError(f"Athena can't run this SQL: {reason}")
        if reason_contains("bytes scanned limit"):
            return self.build_cutoff_error("Athena stopped the query, and billed what it had read, at")
        if reason_contains("access denied", "accessdenied", "permission", "not authorized", "output bucket"):
            advice = (
                "Athena reads the logs and writes the result with your own credentials, so they need access to "
                "both buckets: the Athena page of the docs has the minimal IAM policy."
            )
        elif reason_contains("slowdown", "reduce your request rate", "rate exceeded", "throttl"):
            advice = "AWS is throttling it. Wait a minute and try again, or run fewer queries at once."
        elif reason_contains("exhausted resources", "timeout", "exceeded"):
            advice = "The query is too large. Choose a shorter period with during()."
        elif reason_contains("hive_cursor_error", "hive_bad_data", "hive_cannot_open_split"):
            advice = (
                "An object is damaged, or is not in the table's format. Move it out of the table's location, "
                'or read the objects with rl.logs("s3://..."), which skips and reports such objects.'
            )
        else:
            advice = f"Try again, or look it up among the recent queries of the workgroup {self.name!r}."
        return SourceError(f"Athena did not finish the query. {advice} Athena's message: {reason}")


@contextmanager
def _translate_pyathena_errors(action: str) -> Iterator[None]:
    """Unwrap the boto3 error inside a PyAthena error, and raise it as a `SourceError` about `action`."""
    with translate_aws_errors(action):
        try:
            yield
        except pyathena.Error as error:
            if isinstance(error.__cause__, BotoCoreError | ClientError):
                raise error.__cause__ from None
            raise SourceError(f"Can't {action}: {error}") from None


class QueryExecution:
    """The constructor runs the query and waits for it. `cost` increases when the rows are downloaded."""

    def __init__(
        self, sql: str, estimate: Estimate, database: str | None, group: Workgroup, budget: Budget, settings: Settings
    ) -> None:
        self.sql, self._s3_client, self._budget = sql, group.s3_client, budget
        self.cost = Cost()
        bytes_scanned, state = 0, None

        def on_poll(execution: AthenaQueryExecution) -> None:
            nonlocal bytes_scanned, state
            previous_bytes, bytes_scanned, state = bytes_scanned, execution.data_scanned_in_bytes or 0, execution.state
            advance(bytes_scanned - previous_bytes)
            # The user's SQL can read tables that `estimate` does not include.
            if state == "RUNNING" and not budget.can_afford(compute_scan_usd(bytes_scanned) - estimate.usd):
                raise BudgetError(
                    f"The query was cancelled after {format_megabytes(bytes_scanned)}, as it exceeded the budget "
                    f"of {format_usd(budget.limit_usd or 0)}. Narrow it, or open the site again with a larger budget=."
                )

        with budget.reserve_funds(estimate.usd, f"Scanning up to {format_megabytes(estimate.bytes_scanned)} on Athena"):
            try:
                with show_progress(settings, "Running on Athena", "B", estimate.bytes_scanned or None) as advance:
                    self._cursor = group.execute_sql(sql, on_poll, database)
            finally:
                # Athena charges for the bytes that a cancelled query scanned, and nothing for a failed query.
                if state not in (None, "FAILED"):
                    object_count = round(estimate.objects * min(1, bytes_scanned / max(1, estimate.bytes_scanned)))
                    usd = compute_scan_usd(bytes_scanned) + compute_transfer_usd(0, object_count)
                    self._record_cost(usd, bytes_scanned)

    def read_batches(self) -> Iterator[pa.Table]:
        """Yield at least one batch, even if there are no rows."""
        schema = result_reader.get_result_schema(self._cursor)
        yield schema.empty_table()
        location = self._cursor.output_location or ""
        # Statements such as SHOW write plain text instead of CSV.
        if location.endswith(".csv"):
            yield from result_reader.read_result_file(self._s3_client, location, schema, self._record_download)
        else:
            with _translate_pyathena_errors("read the query's result"):
                yield from result_reader.read_result_pages(self._cursor)

    def _record_download(self, size: int) -> None:
        usd = compute_transfer_usd(size, request_count=1)
        # A download that costs less than the cheapest query is always allowed: rejecting it would waste the query.
        if usd > compute_scan_usd(0):
            self._budget.require_funds(usd, f"Downloading the query's result of {format_megabytes(size)}")
        self._record_cost(usd)

    def _record_cost(self, usd: float, bytes_scanned: int = 0) -> None:
        self._budget.record_cost(usd)
        self.cost = Cost(self.cost.bytes_scanned + bytes_scanned, self.cost.usd + usd)
