"""The state of one Athena query, and its execution on Trino."""

import threading
import time
import uuid
from dataclasses import dataclass, field

from tests.aws import results
from tests.aws.moto_server import S3
from tests.aws.trino_client import TrinoClient

CUTOFF_EXCEEDED = "Bytes scanned limit was exceeded"
CANCELLED_BY_USER = "Query cancelled by user"


@dataclass
class QueryExecution:
    sql: str
    database: str
    workgroup: str
    parameters: list[str]
    result_location: str | None  # None with managed results.
    cutoff: int | None
    held: bool = False

    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    state: str = "RUNNING"
    reason: str | None = None
    bytes_scanned: int = 0
    columns: list[dict] = field(default_factory=list, repr=False)
    rows: list[results.Row] = field(default_factory=list, repr=False)  # The header comes first.
    submitted_at: float = field(default_factory=time.time)
    completed_at: float | None = None

    def __post_init__(self) -> None:
        self.parsed = threading.Event()
        self.trino_finished = threading.Event()
        self._trino_id: str | None = None
        self._lock = threading.RLock()

    @property
    def result_url(self) -> str | None:
        return self.result_location and f"{self.result_location.rstrip('/')}/{self.id}.csv"

    @property
    def result_key(self) -> str | None:
        return self.result_url and self.result_url.split("/", 3)[3]

    def run(self, trino: TrinoClient, s3: S3) -> None:
        try:
            self._execute_on_trino(trino)
            with self._lock:
                if self.state == "RUNNING" and not self.held:
                    if self.result_url:
                        s3.put(self.result_url.split("/")[2], self.result_key, results.format_csv(self.rows))
                    self.finish("SUCCEEDED")
        except Exception as error:  # If the thread died instead, the client would poll forever.
            self.finish("FAILED", f"The Athena mock failed: {error!r}")
        finally:
            self.parsed.set()
            self.trino_finished.set()

    def cancel(self, trino: TrinoClient, reason: str = CANCELLED_BY_USER) -> None:
        if self.finish("CANCELLED", reason) and self._trino_id:
            trino.cancel(self._trino_id)

    def finish(self, state: str, reason: str | None = None) -> bool:
        """Enter the terminal `state`. Return False if the query has already finished."""
        with self._lock:
            if self.state != "RUNNING":
                return False
            self.reason, self.completed_at, self.state = reason, time.time(), state
            return True

    def _execute_on_trino(self, trino: TrinoClient) -> None:
        sql = self.sql
        if self.parameters:
            quoted = sql.replace("'", "''")
            sql = f"EXECUTE IMMEDIATE '{quoted}' USING {', '.join(self.parameters)}"
        for page in trino.pages(sql, self.database):
            self._trino_id = page["id"]
            self.bytes_scanned = max(self.bytes_scanned, page["stats"]["physicalInputBytes"])
            if self.cutoff is not None and self.bytes_scanned > self.cutoff:
                self.bytes_scanned = self.cutoff
                self.cancel(trino, CUTOFF_EXCEEDED)
            if error := page.get("error"):
                self.finish("FAILED", f"{error['errorName']}: {error['message']}")
            if page["stats"]["state"] != "QUEUED":
                self.parsed.set()
            if "columns" in page and not self.columns:
                self.columns = [results.build_column_info(column) for column in page["columns"]]
                self.rows.append([column["name"] for column in page["columns"]])
            self.rows += (results.format_row(values, page["columns"]) for values in page.get("data", ()))
