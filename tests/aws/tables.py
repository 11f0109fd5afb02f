"""Create a test table: its objects in S3, its definition in Glue, and a copy in Trino."""

import re
import secrets
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from moto.glue.models import glue_backends

from tests.aws import glue
from tests.aws.layouts import RAINLYTICS, Layout
from tests.aws.moto_server import REGION, Moto, list_files_by_key
from tests.aws.trino_client import TrinoClient

_TRINO_FORMATS = {"json": "OPENX_JSON", "text": "TEXTFILE", "parquet": "PARQUET"}
_TRINO_TYPES = {"string": "varchar", "float": "real"}

Partition = dict[str, str]


@dataclass(frozen=True)
class Table:
    database: str
    name: str
    bucket: str
    location: str
    sizes: dict[str, int]  # Bytes, by key.

    @property
    def full_name(self) -> str:
        return f"{self.database}.{self.name}"

    def get_size(self, *key_parts: str) -> int:
        """Return the bytes in objects whose key contains any of `key_parts`, such as `day=01/`, or in all objects."""
        return sum(size for key, size in self.sizes.items() if any(part in key for part in key_parts or [""]))


class Catalog:
    def __init__(self, trino: TrinoClient | None, moto: Moto, temporary_directory: Path) -> None:
        self._trino, self._s3, self._temporary_directory = trino, moto.s3, temporary_directory
        self._glue = glue_backends[moto.account][REGION]
        self._trino_tables: set[str] = set()

    def create_table(
        self,
        directory: Path,
        layout: Layout = RAINLYTICS,
        *,
        name: str | None = None,
        database: str = "rainlytics",
        template: str | None = None,
        distributions: list[str] | None = None,
        first_year: int | None = None,
    ) -> Table:
        """Create or replace a table over the files in `directory`, which are uploaded to a new bucket.

        `template` is the partition path in the bucket, such as `logs/${year}/${month}/${day}`. By default it
        is Hive's `name=value` layout, under whatever prefix the files have. The projection covers the
        distributions and years of the files, by default. As on Athena, files outside it are not read.
        """
        files = list_files_by_key(directory)
        template = template or _build_hive_template(layout, files)
        partitions = _parse_partitions(template, files)
        bucket = self._s3.create_bucket(directory)
        prefix = template.partition("${")[0].rpartition("/")[0]
        location = f"s3://{bucket}/{prefix}".rstrip("/") + "/"
        sizes = {key: path.stat().st_size for key, path in files.items()}
        table = Table(database, name or f"logs_{secrets.token_hex(6)}", bucket, location, sizes)

        distributions = (
            distributions or _get_partition_values("distributionid", partitions.values()) or ["E1EXAMPLE1234"]
        )
        first_year = first_year or int(min(_get_partition_values("year", partitions.values()), default=2026))
        projection = glue.build_projection_parameters(layout, f"s3://{bucket}/{template}", distributions, first_year)
        self._create_in_glue(table, layout, projection if layout.partitions else {})
        if self._trino:
            projected = {
                files[key]: partition
                for key, partition in partitions.items()
                if partition.get("distributionid") in [*distributions, None]
                and int(partition.get("year", first_year)) >= first_year
            }
            self._create_in_trino(table, layout, projected)
        return table

    def get_glue_table(self, database: str, name: str) -> dict | None:
        tables = self._glue.databases[database].tables if database in self._glue.databases else {}
        return tables[name].as_dict() if name in tables else None

    def drop_from_trino(self) -> None:
        while self._trino_tables:
            self._trino.execute(f"DROP TABLE IF EXISTS {self._trino_tables.pop()}")

    def _create_in_glue(self, table: Table, layout: Layout, parameters: dict[str, str]) -> None:
        if table.database not in self._glue.databases:
            self._glue.create_database(table.database, {"Name": table.database})
            if self._trino:
                self._trino.execute(f'CREATE SCHEMA IF NOT EXISTS "{table.database}"')
        if self.get_glue_table(table.database, table.name):
            self._glue.delete_table(table.database, table.name)
        definition = glue.build_table_input(table.name, layout, table.location, parameters)
        self._glue.create_table(table.database, table.name, definition)

    def _create_in_trino(self, table: Table, layout: Layout, files: dict[Path, Partition]) -> None:
        # Trino reads copies from disk, in registered partitions. With projection it would look for each of
        # a year's 8,928 hours in a table of three rows.
        root = self._temporary_directory / table.bucket
        root.mkdir()
        for index, (source, partition) in enumerate(files.items()):
            directory = root.joinpath(
                *(
                    f"{key}={int(partition[key]) if type_name == 'int' else partition[key]}"
                    for key, type_name in layout.partitions.items()
                )
            )
            directory.mkdir(parents=True, exist_ok=True)
            if not source.name.startswith(("_", ".")):
                shutil.copyfile(source, directory / f"{index}-{source.name}")

        name = f'"{table.database}"."{table.name}"'
        self._trino.execute(f"DROP TABLE IF EXISTS {name}")
        self._trino.execute(f"CREATE TABLE {name} {_build_trino_definition(layout, root)}")
        self._trino_tables.add(name)
        if layout.partitions:
            self._trino.execute(f"CALL system.sync_partition_metadata('{table.database}', '{table.name}', 'ADD')")


def _build_hive_template(layout: Layout, keys: Iterable[str]) -> str:
    if not layout.partitions:
        return ""
    first_partition = f"{next(iter(layout.partitions))}="
    prefix = next((key.partition(first_partition)[0] for key in keys if first_partition in key), "rainlytics/")
    return prefix + "/".join(f"{key}=${{{key}}}" for key in layout.partitions)


def _parse_partitions(template: str, keys: Iterable[str]) -> dict[str, Partition]:
    directory = template.rstrip("/") + "/" if template else ""
    pattern = re.sub(r"\\\$\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(directory))
    return {key: match.groupdict() for key in keys if (match := re.match(pattern, key))}


def _get_partition_values(key: str, partitions: Iterable[Partition]) -> list[str]:
    return sorted({partition[key] for partition in partitions if key in partition})


def _build_trino_definition(layout: Layout, root: Path) -> str:
    types = layout.columns | layout.partitions
    columns = ", ".join(f'"{name}" {_TRINO_TYPES.get(type_name, type_name)}' for name, type_name in types.items())
    properties = {
        "format": f"'{_TRINO_FORMATS[layout.format]}'",
        "external_location": f"'file://{root}'",
        "partitioned_by": _build_array_sql(layout.partitions),
    }
    if layout.format == "text":
        properties["textfile_field_separator"] = f"'{layout.serde_parameters['field.delim']}'"
        properties["skip_header_line_count"] = str(layout.header_lines)
    elif serde := layout.serde_parameters:
        # Trino has no syntax for SerDe properties, but its readers also look among the table's own.
        properties["extra_properties"] = f"MAP({_build_array_sql(serde)}, {_build_array_sql(serde.values())})"
    return f"({columns}) WITH ({', '.join(f'{name} = {value}' for name, value in properties.items())})"


def _build_array_sql(items: Iterable[str]) -> str:
    return "ARRAY[" + ", ".join(f"'{item}'" for item in items) + "]"
