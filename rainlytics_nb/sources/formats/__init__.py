"""Log formats, one per module.

To add a format, add a module here that subclasses `base.LogFormat` and assigns an instance to `FORMAT`.
"""

from importlib import import_module
from pkgutil import iter_modules

from rainlytics_nb.sources.formats.base import LogFormat, RowFormat

LOG_FORMATS: tuple[LogFormat, ...] = tuple(
    import_module(f"{__name__}.{module.name}").FORMAT for module in iter_modules(__path__) if module.name != "base"
)
BINARY_FORMATS_BY_MAGIC = {log_format.magic: log_format for log_format in LOG_FORMATS if log_format.magic}


def detect_row_format(line: str) -> RowFormat | None:
    """Return the row format of a `line` that no header describes, from the first format that recognizes it."""
    return next(filter(None, (log_format.detect_row(line) for log_format in LOG_FORMATS)), None)
