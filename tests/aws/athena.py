"""A mock of Athena's API. It runs SQL on Trino, reads tables from Glue and writes results to S3."""

import json
import queue
import threading
import uuid
from dataclasses import dataclass

import botocore.session
from botocore import xform_name
from werkzeug import Request, Response
from werkzeug.routing import Map, Rule

from tests.aws.faults import AwsError, Faults
from tests.aws.moto_server import S3
from tests.aws.query import QueryExecution
from tests.aws.tables import Catalog
from tests.aws.trino_client import TrinoClient

MAX_QUERY_BYTES = 262_144
# GetQueryExecution blocks this long for a running query, so that tests do not wait for the client's poll interval.
LONG_POLL_SECONDS = 2

S3_ACCESS_DENIED = (
    "PERMISSION_DENIED: Access Denied (Service: Amazon S3; Status Code: 403; Error Code: AccessDenied; "
    "Request ID: 0123456789ABCDEF; S3 Extended Request ID: example=; Proxy: null)"
)


@dataclass
class Workgroup:
    result_location: str | None
    engine: str = "Athena engine version 3"
    managed_results: bool = False
    cutoff: int | None = None  # Bytes per query. AWS's minimum of 10 MB is not enforced: tests have less data.
    enforced: bool = True


class Athena:
    """Each `_on_` method handles the API operation of that name."""

    def __init__(self, trino: TrinoClient | None, s3: S3, catalog: Catalog, faults: Faults) -> None:
        self._trino, self._s3, self._catalog, self._faults = trino, s3, catalog, faults
        self._routes = Map(self._build_url_rules())
        self.results_bucket = s3.create_bucket()
        self.queries: list[QueryExecution] = []
        self.reset()

    def reset(self) -> None:
        """Cancel running queries, clear the recorded calls, and restore a Rainlytics deployment's workgroups."""
        for query in self.queries:
            query.cancel(self._trino)
        self.queries.clear()
        self.calls: list[str] = []
        self.workgroups = {"primary": Workgroup(result_location=None, enforced=False)}
        self.add_workgroup("rainlytics", cutoff=10 * 2**30)
        self._named_queries: dict[str, dict] = {}
        self._next_failure: str | None = None
        self._hold_next = False
        self._held_queries: queue.SimpleQueue[QueryExecution] = queue.SimpleQueue()

    def add_workgroup(self, name: str, **settings: object) -> Workgroup:
        """Add or replace a workgroup. The settings are the fields of `Workgroup`."""
        location = None if settings.get("managed_results") else f"s3://{self.results_bucket}/queries/"
        self.workgroups[name] = Workgroup(**{"result_location": location} | settings)
        return self.workgroups[name]

    def add_named_query(
        self, name: str, sql: str, *, database: str = "rainlytics", workgroup: str = "rainlytics"
    ) -> str:
        query_id = str(uuid.uuid4())
        self._named_queries[query_id] = {
            "NamedQueryId": query_id,
            "Name": name,
            "QueryString": sql,
            "Database": database,
            "WorkGroup": workgroup,
        }
        return query_id

    def fail_next_query(self, reason: str = S3_ACCESS_DENIED) -> None:
        self._next_failure = reason

    def hold_next_query(self) -> None:
        """Make the next query scan its data and then stay RUNNING until it is cancelled."""
        self._hold_next = True

    def wait_for_held_query(self, timeout: float = 60) -> QueryExecution:
        query = self._held_queries.get(timeout=timeout)
        query.trino_finished.wait(timeout)
        return query

    @Request.application
    def __call__(self, request: Request) -> Response:
        operation, path_parameters = self._routes.bind_to_environ(request.environ).match()
        self.calls.append(operation)
        arguments = path_parameters | request.args.to_dict() | json.loads(request.data or "{}")
        try:
            self._faults.check(f"athena:{operation}")
            response = getattr(self, f"_on_{xform_name(operation)}")(arguments)
        except AwsError as error:
            return error.to_json_response()
        return Response(json.dumps(_drop_nulls(response)), mimetype="application/json")

    def _build_url_rules(self) -> list[Rule]:
        """Return a URL rule for each implemented operation, from botocore's service model."""
        model = botocore.session.get_session().get_service_model("athena")
        operations = [name for name in model.operation_names if hasattr(self, f"_on_{xform_name(name)}")]
        routes = {name: model.operation_model(name).http for name in operations}
        return [
            Rule(
                http["requestUri"].replace("{", "<").replace("}", ">"),
                methods=[http["method"]],
                endpoint=name,
            )
            for name, http in routes.items()
        ]

    def _on_start_query_execution(self, request: dict) -> dict:
        if len(request["QueryString"].encode()) > MAX_QUERY_BYTES:
            raise _make_invalid_request_error(
                "1 validation error detected: Value at 'queryString' failed to satisfy constraint: "
                f"Member must have length less than or equal to {MAX_QUERY_BYTES}"
            )
        workgroup = self._get_workgroup(request)
        query = QueryExecution(
            sql=request["QueryString"],
            database=request.get("QueryExecutionContext", {}).get("Database", "default"),
            workgroup=request.get("WorkGroup", "primary"),
            parameters=request.get("ExecutionParameters", []),
            result_location=_resolve_result_location(workgroup, request),
            cutoff=workgroup.cutoff,
            held=self._hold_next,
        )
        failure, self._next_failure, self._hold_next = self._next_failure, None, False
        self.queries.append(query)
        if failure or not self._trino:
            query.finish("FAILED", failure or "Running SQL requires run_local_aws(trino=True).")
            return {"QueryExecutionId": query.id}
        threading.Thread(target=query.run, args=(self._trino, self._s3), daemon=True).start()
        query.parsed.wait()
        # Athena rejects a syntax error in this call, and reports every other error as a FAILED query.
        if query.reason and query.reason.startswith("SYNTAX_ERROR: "):
            raise _make_invalid_request_error(query.reason.removeprefix("SYNTAX_ERROR: "))
        if query.held:
            self._held_queries.put(query)
        return {"QueryExecutionId": query.id}

    def _on_get_query_execution(self, request: dict) -> dict:
        query = self._get_query(request)
        if query.state == "RUNNING":
            query.trino_finished.wait(LONG_POLL_SECONDS)
        status = {
            "State": query.state,
            "StateChangeReason": query.reason,
            "SubmissionDateTime": query.submitted_at,
            "CompletionDateTime": query.completed_at,
        }
        if status["State"] == "FAILED":
            # Always the generic user error: Athena's specific error types are not mocked.
            error = {"ErrorCategory": 2, "ErrorType": 1000, "Retryable": False}
            status["AthenaError"] = error | {"ErrorMessage": query.reason}
        return {
            "QueryExecution": {
                "QueryExecutionId": query.id,
                "Query": query.sql,
                "StatementType": "DML",
                "WorkGroup": query.workgroup,
                "QueryExecutionContext": {"Database": query.database, "Catalog": "awsdatacatalog"},
                "ResultConfiguration": {"OutputLocation": query.result_url},
                "ManagedQueryResultsConfiguration": {"Enabled": query.result_url is None},
                "Status": status,
                "Statistics": {"DataScannedInBytes": query.bytes_scanned},
            }
        }

    def _on_get_query_results(self, request: dict) -> dict:
        query = self._get_query(request)
        if query.state == "RUNNING":
            raise _make_invalid_request_error("Query has not yet finished. Current state: RUNNING")
        if query.state != "SUCCEEDED":
            raise _make_invalid_request_error(f"Query did not finish successfully. Final query state: {query.state}")
        rows, token = _paginate_items(query.rows, request, max_results=1000)
        return {
            "ResultSet": {
                "Rows": [{"Data": [{"VarCharValue": value} for value in row]} for row in rows],
                "ResultSetMetadata": {"ColumnInfo": query.columns},
            },
            "UpdateCount": 0,
            "NextToken": token,
        }

    def _on_stop_query_execution(self, request: dict) -> dict:
        self._get_query(request).cancel(self._trino)
        return {}

    def _on_get_work_group(self, request: dict) -> dict:
        workgroup = self._get_workgroup(request)
        engine = {"SelectedEngineVersion": workgroup.engine, "EffectiveEngineVersion": workgroup.engine}
        configuration = {
            "ResultConfiguration": {"OutputLocation": workgroup.result_location},
            "ManagedQueryResultsConfiguration": {"Enabled": workgroup.managed_results},
            "EnforceWorkGroupConfiguration": workgroup.enforced,
            "BytesScannedCutoffPerQuery": workgroup.cutoff,
            "EngineVersion": engine,
        }
        return {"WorkGroup": {"Name": request["WorkGroup"], "State": "ENABLED", "Configuration": configuration}}

    def _on_get_table_metadata(self, request: dict) -> dict:
        table = self._catalog.get_glue_table(request["DatabaseName"], request["TableName"])
        if table is None:
            raise AwsError(
                "MetadataException",
                "Entity Not Found (Service: AmazonDataCatalog; Status Code: 400; "
                f"Error Code: EntityNotFoundException; Request ID: {uuid.uuid4()}; Proxy: null)",
            )
        storage = table.get("StorageDescriptor", {})
        serde = storage.get("SerdeInfo", {})
        parameters = {
            **table.get("Parameters", {}),
            **{f"serde.param.{name}": value for name, value in serde.get("Parameters", {}).items()},
            "serde.serialization.lib": serde.get("SerializationLibrary"),
            "location": storage.get("Location"),
            "inputformat": storage.get("InputFormat"),
            "outputformat": storage.get("OutputFormat"),
        }
        return {
            "TableMetadata": {
                "Name": table["Name"],
                "TableType": table.get("TableType"),
                "Columns": storage.get("Columns", []),
                "PartitionKeys": table.get("PartitionKeys", []),
                "Parameters": parameters,
            }
        }

    def _on_list_named_queries(self, request: dict) -> dict:
        self._get_workgroup(request)
        workgroup = request.get("WorkGroup", "primary")
        named_queries = [key for key, query in self._named_queries.items() if query["WorkGroup"] == workgroup]
        ids, token = _paginate_items(named_queries, request, max_results=50)
        return {"NamedQueryIds": ids, "NextToken": token}

    def _on_batch_get_named_query(self, request: dict) -> dict:
        ids, named_queries = request["NamedQueryIds"], self._named_queries
        if len(ids) > 50:
            raise _make_invalid_request_error("Value at 'namedQueryIds' must have length less than or equal to 50")
        return {
            "NamedQueries": [named_queries[key] for key in ids if key in named_queries],
            "UnprocessedNamedQueryIds": [{"NamedQueryId": key} for key in ids if key not in named_queries],
        }

    def _on_get_named_query(self, request: dict) -> dict:
        if query := self._named_queries.get(request["NamedQueryId"]):
            return {"NamedQuery": query}
        raise _make_invalid_request_error(f"NamedQuery {request['NamedQueryId']} does not exist")

    def _get_workgroup(self, request: dict) -> Workgroup:
        if workgroup := self.workgroups.get(request.get("WorkGroup", "primary")):
            return workgroup
        raise _make_invalid_request_error("WorkGroup is not found.")

    def _get_query(self, request: dict) -> QueryExecution:
        for query in self.queries:
            if query.id == request["QueryExecutionId"]:
                return query
        raise _make_invalid_request_error(f"QueryExecution {request['QueryExecutionId']} was not found")


def _make_invalid_request_error(message: str) -> AwsError:
    return AwsError("InvalidRequestException", message)


def _resolve_result_location(workgroup: Workgroup, request: dict) -> str | None:
    requested_location = request.get("ResultConfiguration", {}).get("OutputLocation")
    if workgroup.managed_results:
        if requested_location:
            raise _make_invalid_request_error(
                "ManagedQueryResultsConfiguration and ResultConfiguration cannot be set together."
            )
        return None
    if (
        location := (workgroup.enforced and workgroup.result_location)
        or requested_location
        or workgroup.result_location
    ):
        return location
    raise _make_invalid_request_error(
        "No output location provided. An output location is required either through the Workgroup "
        "result configuration setting or as an API input."
    )


def _paginate_items(items: list, request: dict, max_results: int) -> tuple[list, str | None]:
    start, size = int(request.get("NextToken", 0)), int(request.get("MaxResults", max_results))
    if size > max_results:
        raise _make_invalid_request_error(f"MaxResults is more than maximum allowed length {max_results}")
    end = start + size
    return items[start:end], str(end) if end < len(items) else None


def _drop_nulls(value: object) -> object:
    """Remove None values recursively: AWS omits unset fields, including the value of a NULL cell."""
    if isinstance(value, dict):
        return {key: _drop_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_drop_nulls(item) for item in value]
    return value
