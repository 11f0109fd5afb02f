"""Convert Trino's columns and values to Athena's formats."""

import base64

Row = list[str | None]


def build_column_info(column: dict) -> dict:
    type_name = column["typeSignature"]["rawType"]
    sizes = [argument["value"] for argument in column["typeSignature"]["arguments"]]
    precision, scale = sizes if type_name == "decimal" else (0, 0)
    return {
        "CatalogName": "hive",
        "SchemaName": "",
        "TableName": "",
        "Name": column["name"],
        "Label": column["name"],
        "Type": "float" if type_name == "real" else type_name,
        "Precision": precision,
        "Scale": scale,
        "Nullable": "UNKNOWN",
        "CaseSensitive": type_name == "varchar",
    }


def format_row(values: list, columns: list[dict]) -> Row:
    return [
        None if value is None else _format_value(value, column["typeSignature"])
        for value, column in zip(values, columns, strict=True)
    ]


def format_csv(rows: list[Row]) -> bytes:
    """Quote every value, so that only NULL is an empty field."""
    lines = (",".join("" if value is None else '"' + value.replace('"', '""') + '"' for value in row) for row in rows)
    return "".join(f"{line}\n" for line in lines).encode()


def _format_value(value: object, signature: dict) -> str:
    # Athena quotes nothing inside arrays, maps and rows, so these cannot be parsed reliably.
    type_arguments = [argument["value"] for argument in signature["arguments"]]
    match signature["rawType"]:
        case _ if value is None:
            return "null"
        case "boolean":
            return str(value).lower()
        case "varbinary":
            return base64.b64decode(value).hex(" ")
        case "array":
            return "[" + ", ".join(_format_value(item, type_arguments[0]) for item in value) + "]"
        case "map":
            return (
                "{" + ", ".join(f"{key}={_format_value(item, type_arguments[1])}" for key, item in value.items()) + "}"
            )
        case "row":
            names = [
                (field.get("fieldName") or {}).get("name", f"field{index}")
                for index, field in enumerate(type_arguments)
            ]
            texts = [
                _format_value(item, field["typeSignature"]) for item, field in zip(value, type_arguments, strict=True)
            ]
            return "{" + ", ".join(f"{name}={text}" for name, text in zip(names, texts, strict=True)) + "}"
    return str(value)
