"""Writes the demo's requests in CloudFront's file formats and directory layouts."""

import re
import string
import zlib
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from isal import igzip
from numpy.random import Generator

from rainlytics_nb.periods import HOUR_MS, SECOND_MS
from rainlytics_nb.sources.demo.catalog import BROWSERS, COUNTRIES, HOST, HTML, REFERRERS, USER_AGENTS
from rainlytics_nb.sources.demo.strings import encode_log_value, join_strings, map_strings, take_strings, to_strings
from rainlytics_nb.sources.formats.w3c import LEGACY_COLUMNS

_DISTRIBUTION_ID = "E2DEMO4EXAMPLE"
_RESULT_TYPES = ["Hit", "RefreshHit", "Miss", "Error", "Redirect", "FunctionGeneratedResponse"]
_HIT, _REFRESH_HIT, _MISS, _ERROR, _REDIRECT, _FUNCTION = range(len(_RESULT_TYPES))
_SECONDS_BY_RESULT = np.array([0.003, 0.06, 0.14, 0.09, 0.001, 0.001])
_ID_ALPHABET = np.frombuffer((string.ascii_letters + string.digits + "-_").encode() * 4, np.uint8)
_RANGE_BYTES = 65_536
# Text is built for about this many rows at a time, which keeps it in the CPU cache.
_BATCH_ROWS = 10_000


class LogWriter:
    """Writes requests to `directory`, as one object per hour."""

    def __init__(self, directory: Path, format: str, partitions: str, resources: pd.DataFrame) -> None:
        self.directory, self.format, self.partitions = directory, format, partitions
        self.paths, self.sizes = to_strings(resources.logged_path), resources["size"].to_numpy()
        self.content_types = map_strings(resources.type, encode_log_value)
        self.miss_rates = np.select([resources.kind == "search", resources.type == HTML], [1, 0.22], 0.04)
        self.agents = map_strings(USER_AGENTS, encode_log_value)
        self.referrers = pa.concat_arrays([to_strings(REFERRERS.url), join_strings(f"https://{HOST}", self.paths)])

    def write_requests(self, rng: Generator, requests: pd.DataFrame) -> None:
        # Rows are written up to 30 seconds out of order.
        hour, offset_ms = np.divmod(requests.time.to_numpy(), HOUR_MS)
        order = np.argsort(hour * 2 * HOUR_MS + offset_ms + rng.integers(30 * SECOND_MS, size=len(hour)), kind="stable")
        starts = np.flatnonzero(np.diff(hour[order], prepend=hour.min() - 1))
        batch_starts = starts[np.unique(starts // _BATCH_ROWS, return_index=True)[1]]
        rows = pa.Table.from_pandas(requests, preserve_index=False).combine_chunks()
        batches = np.split(order, batch_starts[1:])
        with ThreadPoolExecutor(min(4, pa.cpu_count())) as pool:
            list(pool.map(partial(self._write_batch, rows), batches, rng.spawn(len(batches))))

    def _write_batch(self, requests: pa.Table, indices: np.ndarray, rng: Generator) -> None:
        rows = requests.take(indices)
        arrays = {name: rows[name].to_numpy() for name in rows.drop_columns(["address", "query"]).column_names}
        arrays["result"] = self._sample_result_types(rng, arrays["status"], arrays["resource"])
        batch_id, fields = rng.bytes(8), self._build_fields(rows, arrays)
        if self.format == "parquet":
            records, write_file = _build_parquet_table(fields), pq.write_table
        elif self.format == "json":
            records, write_file = _format_json_lines(fields), partial(_write_gzip, "")
        else:
            records = _format_legacy_lines(fields | self._build_legacy_fields(rng, arrays))
            write_file = partial(_write_gzip, f"#Version: 1.0\n#Fields: {' '.join(LEGACY_COLUMNS)}\n")

        hours, starts = np.unique(arrays["time"] // HOUR_MS, return_index=True)
        for hour, (start, stop) in zip(hours, pairwise([*starts, len(rows)]), strict=True):
            path = self._create_path(datetime.fromtimestamp(hour * 3600, UTC), zlib.crc32(batch_id, int(start)))
            write_file(records[start:stop], path)

    def _sample_result_types(self, rng: Generator, status: np.ndarray, resource: np.ndarray) -> np.ndarray:
        variate = rng.random(len(status)) / self.miss_rates[resource]
        return np.select(
            [status >= 400, status == 301, status == 204, (status == 303) | (variate < 1), variate < 1.4],
            [_ERROR, _REDIRECT, _FUNCTION, _MISS, _REFRESH_HIT],
            _HIT,
        )

    def _create_path(self, hour: datetime, object_id: int) -> Path:
        directory = self.directory
        if self.format != "legacy":
            directory /= f"rainlytics/distributionid={_DISTRIBUTION_ID}/{hour:year=%Y/month=%m/day=%d}"
            if self.partitions == "hourly":
                directory /= f"hour={hour:%H}"
        directory.mkdir(parents=True, exist_ok=True)
        suffix = "parquet" if self.format == "parquet" else "gz"
        return directory / f"{_DISTRIBUTION_ID}.{hour:%Y-%m-%d-%H}.{object_id:08x}.{suffix}"

    def _build_fields(self, rows: pa.Table, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        """Return the fields that Rainlytics delivers, in its order."""
        status, resource = arrays["status"], arrays["resource"]
        content_type = pc.if_else(status > 300, "text/html", self.content_types.take(resource))
        return {
            "timestamp(ms)": to_strings(arrays["time"]),
            "x-host-header": pa.repeat(HOST, len(rows)),
            "cs-method": pc.if_else(status == 303, "POST", "GET"),
            "cs-uri-stem": self.paths.take(resource),
            "cs-uri-query": to_strings(rows["query"]),
            "sc-status": to_strings(status),
            "sc-content-type": pc.if_else(status == 304, "-", content_type),
            "cs(Referer)": self.referrers.take(arrays["referrer"]),
            "cs(User-Agent)": self.agents.take(arrays["agent"]),
            "x-edge-result-type": take_strings(_RESULT_TYPES, arrays["result"]),
            "c-country": take_strings(COUNTRIES.code, arrays["country"]),
            "c-ip": to_strings(rows["address"]),
        }

    def _build_legacy_fields(self, rng: Generator, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
        status, visit, count = arrays["status"], arrays["visit"], len(arrays["time"])
        is_range, is_http, is_empty = status == 206, status == 301, np.isin(status, (204, 304))
        size = self.sizes[arrays["resource"]]
        body_bytes = np.select([is_empty, is_range, status >= 400, status > 300], [0, _RANGE_BYTES, 1900, 167], size)
        range_start = rng.integers(np.maximum(size // _RANGE_BYTES, 1)) * _RANGE_BYTES
        ttfb = _SECONDS_BY_RESULT[arrays["result"]] * rng.lognormal(0, 0.6, count) + (status == 504) * 30
        result = take_strings(_RESULT_TYPES, arrays["result"])
        datetimes = to_strings(pa.array(arrays["time"] // SECOND_MS, pa.timestamp("s")))
        id_bytes = _ID_ALPHABET[np.frombuffer(rng.bytes(54 * count), np.uint8)]
        version = np.where(is_http | (arrays["agent"] >= len(BROWSERS)), 0, 1 + (visit % 4 == 0))
        return {
            "date": pc.utf8_slice_codeunits(datetimes, 0, 10),
            "time": pc.utf8_slice_codeunits(datetimes, 11, 19),
            "x-edge-location": take_strings(COUNTRIES.edge, arrays["country"]),
            "sc-bytes": body_bytes + rng.integers(280, 520, count),
            "cs(Host)": "d111111abcdef8.cloudfront.net",
            "x-edge-request-id": join_strings(id_bytes.view("S54"), "=="),
            "cs-protocol": pc.if_else(is_http, "http", "https"),
            "cs-bytes": rng.integers(40, 620, count),
            "time-taken": _format_seconds(ttfb + body_bytes / rng.lognormal(16, 0.7, count)),
            "ssl-protocol": pc.if_else(is_http, "-", "TLSv1.3"),
            "ssl-cipher": pc.if_else(is_http, "-", "TLS_AES_128_GCM_SHA256"),
            "x-edge-response-result-type": result,
            "cs-protocol-version": take_strings(["HTTP/1.1", "HTTP/2.0", "HTTP/3.0"], version),
            "c-port": 32_768 + visit * 7919 % 28_000,
            "time-to-first-byte": _format_seconds(ttfb),
            "x-edge-detailed-result-type": pc.if_else(status >= 500, "OriginError", result),
            "sc-content-len": pc.if_else(is_empty, "-", to_strings(body_bytes)),
            "sc-range-start": pc.if_else(is_range, to_strings(range_start), "-"),
            "sc-range-end": pc.if_else(is_range, to_strings(range_start + _RANGE_BYTES - 1), "-"),
        }


def _format_seconds(seconds: np.ndarray) -> pa.Array:
    whole_seconds, milliseconds = np.divmod((seconds * 1000).round().astype(int), 1000)
    return join_strings(whole_seconds, pc.ascii_lpad(to_strings(milliseconds), 3, "0"), separator=".")


def _build_parquet_table(fields: dict[str, Any]) -> pa.Table:
    return pa.table({re.sub(r"\W+", "_", name).rstrip("_"): values for name, values in fields.items()})


def _format_json_lines(fields: dict[str, Any]) -> pa.Array:
    # No value needs escaping: CloudFront has percent-encoded quotes and backslashes.
    first_part, *other_parts = (part for name, values in fields.items() for part in (f'","{name}":"', values))
    return join_strings("{" + first_part.removeprefix('",'), *other_parts, '"}\n')


def _format_legacy_lines(fields: dict[str, Any]) -> pa.Array:
    *leading_values, last = (fields.get(name, "-") for name in LEGACY_COLUMNS)
    return join_strings(*leading_values, join_strings(last, "\n"), separator="\t")


def _write_gzip(header: str, lines: pa.Array, path: Path) -> None:
    _, offsets, text = lines.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[lines.offset, lines.offset + len(lines)]]
    path.write_bytes(igzip.compress(header.encode() + memoryview(text)[start:end], 1, mtime=0))
