"""Glue table definitions, as Rainlytics and AWS's documentation write them."""

from tests.aws.layouts import Layout

_HIVE = "org.apache.hadoop.hive"
_PARQUET = f"{_HIVE}.ql.io.parquet"
_TEXT_IO = ("org.apache.hadoop.mapred.TextInputFormat", f"{_HIVE}.ql.io.HiveIgnoreKeyTextOutputFormat")
_FORMATS = {
    "json": ("org.openx.data.jsonserde.JsonSerDe", *_TEXT_IO),
    "text": (f"{_HIVE}.serde2.lazy.LazySimpleSerDe", *_TEXT_IO),
    "parquet": (
        f"{_PARQUET}.serde.ParquetHiveSerDe",
        f"{_PARQUET}.MapredParquetInputFormat",
        f"{_PARQUET}.MapredParquetOutputFormat",
    ),
}


def build_table_input(name: str, layout: Layout, location: str, parameters: dict[str, str]) -> dict:
    serde, input_format, output_format = _FORMATS[layout.format]
    header = {"skip.header.line.count": str(layout.header_lines)} if layout.header_lines else {}
    return {
        "Name": name,
        "TableType": "EXTERNAL_TABLE",
        "Parameters": {"EXTERNAL": "TRUE"} | header | parameters,
        "PartitionKeys": _build_columns(layout.partitions),
        "StorageDescriptor": {
            "Columns": _build_columns(layout.columns),
            "Location": location,
            "InputFormat": input_format,
            "OutputFormat": output_format,
            "SerdeInfo": {"SerializationLibrary": serde, "Parameters": layout.serde_parameters},
        },
    }


def build_projection_parameters(
    layout: Layout, template: str, distributions: list[str], first_year: int
) -> dict[str, str]:
    """Return the table parameters that enable partition projection."""
    rules = {
        "distributionid": {"type": "enum", "values": ",".join(distributions)},
        "year": {"type": "date", "format": "yyyy", "range": f"{first_year},NOW"},
        "month": {"type": "integer", "range": "1,12", "digits": "2"},
        "day": {"type": "integer", "range": "1,31", "digits": "2"},
        "hour": {"type": "integer", "range": "0,23", "digits": "2"},
    }
    if layout.partitions.get("year") == "int":
        rules["year"] = {"type": "integer", "range": f"{first_year},2099"}
    return {"projection.enabled": "true", "storage.location.template": template} | {
        f"projection.{key}.{setting}": value for key in layout.partitions for setting, value in rules[key].items()
    }


def _build_columns(types: dict[str, str]) -> list[dict[str, str]]:
    return [{"Name": name, "Type": type_name} for name, type_name in types.items()]
