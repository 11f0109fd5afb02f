"""Trino's HTTP protocol. A DB-API client would hide the scan progress and the exact text of values."""

import json
from collections.abc import Iterator

import urllib3


class TrinoClient:
    def __init__(self, url: str) -> None:
        self._url = url
        self._http = urllib3.PoolManager(maxsize=16, timeout=120, retries=False)
        self._headers = {
            "X-Trino-User": "test",
            "X-Trino-Catalog": "awsdatacatalog",
            "X-Trino-Time-Zone": "UTC",
            "X-Trino-Client-Capabilities": "PARAMETRIC_DATETIME",
        }

    def pages(self, sql: str, schema: str = "default") -> Iterator[dict]:
        """Yield each response: `id` and `stats` always, and `columns`, `data` or `error` when available."""
        headers = self._headers | {"X-Trino-Schema": schema}
        page = self._send_request("POST", f"{self._url}/v1/statement", headers, sql.encode())
        yield page
        while "nextUri" in page:
            page = self._send_request("GET", page["nextUri"], headers)
            yield page

    def execute(self, sql: str) -> None:
        for page in self.pages(sql):
            if "error" in page:
                raise RuntimeError(f"Trino rejected {sql!r}: {page['error']['message']}")

    def cancel(self, query_id: str) -> None:
        self._http.request("DELETE", f"{self._url}/v1/query/{query_id}", headers=self._headers)

    def close(self) -> None:
        self._http.clear()

    def _send_request(self, method: str, url: str, headers: dict[str, str], body: bytes | None = None) -> dict:
        response = self._http.request(method, url, headers=headers, body=body)
        if response.status != 200:
            raise RuntimeError(f"Trino returned HTTP {response.status}: {response.data[:500]!r}")
        # Keep floats in Java's format, such as 1.0E10, as Athena's results do.
        return json.loads(response.data, parse_float=str)
