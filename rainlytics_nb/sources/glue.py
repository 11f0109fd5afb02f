"""Reads and validates a table's definition from the Glue Data Catalog."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from botocore.exceptions import ClientError

from rainlytics_nb.errors import SourceError
from rainlytics_nb.model.fields import ColumnMapping, map_columns
from rainlytics_nb.sources.aws import get_error_code, translate_aws_errors

INTEGER_TYPES = ("tinyint", "smallint", "int", "integer", "bigint")


@dataclass(frozen=True)
class GlueTable:
    database: str
    name: str
    #: An S3 URL that ends in a slash.
    location: str
    #: The Glue type of each column, by name.
    columns: Mapping[str, str]
    partition_keys: Mapping[str, str]
    #: The table properties, with lowercase keys.
    parameters: Mapping[str, str]
    #: A query reads only the columns that it selects, so it scans fewer bytes than the objects contain.
    is_columnar: bool
    #: The values and location of each partition, if the table does not use partition projection.
    registered_partitions: tuple[tuple[tuple[str, ...], str], ...] = ()

    def __str__(self) -> str:
        return f"{self.database}.{self.name}"

    @property
    def is_projected(self) -> bool:
        return self.parameters.get("projection.enabled", "").lower() == "true"

    @property
    def registers_partitions(self) -> bool:
        return bool(self.partition_keys) and not self.is_projected

    @cached_property
    def layout(self) -> ColumnMapping:
        return map_columns(self.columns)

    def get_projection_setting(self, key: str, setting: str) -> str:
        return self.parameters.get(f"projection.{key}.{setting}", "").strip() if self.is_projected else ""


def read_table(glue: Any, database: str, name: str) -> GlueTable:
    """Return the table `database`.`name`. Raises SourceError unless it is a table of CloudFront logs in S3."""
    with translate_aws_errors(f"read the definition of the table {database}.{name}"):
        try:
            definition = glue.get_table(DatabaseName=database, Name=name)["Table"]
        except ClientError as error:
            if get_error_code(error) != "EntityNotFoundException":
                raise
            raise SourceError(
                f"There is no table {database}.{name} in {glue.meta.region_name}. Check region=, database= "
                "(or RAINLYTICS_DATABASE) and table=, and that the profile is for the right account."
            ) from None
        storage = definition.get("StorageDescriptor", {})
        table = GlueTable(
            database,
            name,
            _add_trailing_slash(storage.get("Location", "")),
            _get_column_types(storage.get("Columns", ())),
            _get_column_types(definition.get("PartitionKeys", ())),
            {key.lower(): value for key, value in definition.get("Parameters", {}).items()},
            is_columnar=any(kind in storage.get("InputFormat", "").lower() for kind in ("parquet", "orc")),
        )
        _validate_table(table)
        if not table.registers_partitions:
            return table
        pages = glue.get_paginator("get_partitions").paginate(
            DatabaseName=database, TableName=name, ExcludeColumnSchema=True
        )
        partitions = tuple(
            (tuple(partition["Values"]), _add_trailing_slash(partition["StorageDescriptor"]["Location"]))
            for partition in pages.search("Partitions[]")
        )
        return replace(table, registered_partitions=partitions)


def _validate_table(table: GlueTable) -> None:
    if not table.location.startswith("s3://"):
        raise SourceError(
            f"{table} is a view, or is not stored in S3, so its cost can't be known. Set table= to the log table."
        )
    if table.layout.timestamp_format is None or not table.layout.is_web_log:
        raise SourceError(
            f"{table} is not a table of CloudFront access logs, which has a time (timestamp_ms, timestamp, or date "
            f"and time) and fields such as cs_uri_stem. Its columns are {', '.join(table.columns)}. Check table=."
        )
    for key in table.partition_keys:
        if table.get_projection_setting(key, "type").lower() == "injected":
            raise SourceError(
                f"{table} has an injected partition key, {key}, so Athena reads it only one value at a time. "
                f"Set the table's projection.{key}.type to enum, and list the values."
            )


def _get_column_types(columns: list[dict[str, str]]) -> dict[str, str]:
    return {column["Name"].lower(): column.get("Type", "string").lower() for column in columns}


def _add_trailing_slash(location: str) -> str:
    return location.rstrip("/") + "/"
