"""Copies of the notebooks, which open the user's own source."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

lazy import nbformat

import rainlytics_nb as rl
from rainlytics_nb.cli.sources import DEMO, Source
from rainlytics_nb.config.file import ATHENA, LOCAL_FILES
from rainlytics_nb.results.format import format_call
from rainlytics_nb.site import Site

#: The tag of the first code cell of a notebook that works on any logs.
ANY_SOURCE = "any-source"
_RECENT_DAYS, _FRESH_DAYS = 30, 7


@dataclass(frozen=True)
class SetupCode:
    """The code that the copies begin with."""

    kind: str
    site: str
    #: None keeps each notebook's own period.
    recent: str | None


def list_notebooks() -> list[Path]:
    """The notebooks are inside the package in a wheel, and beside it in a checkout."""
    package = Path(rl.__file__).parent
    return sorted(package.glob("notebooks/*.ipynb")) or sorted(package.parent.glob("notebooks/*.ipynb"))


def build_setup_code(
    source: Source, site: Site, filters: Sequence[Mapping[str, Any]], period: Sequence[str] | None
) -> SetupCode:
    code = "rl." + format_call(source.opener, source.arguments, source.keywords)
    code += "".join("." + format_call("where", (), keywords) for keywords in filters)
    if period:
        return SetupCode(source.kind, f"{code}.{format_call('during', period, {})}", "site")
    if source.kind == LOCAL_FILES:
        days = _get_latest_period(site)
        has_views = site.during(*days).explore("views").rl.total["views"]
        return SetupCode(source.kind, code, "site." + format_call("during", days, {}) if has_views else "site")
    # On AWS a site covers a week, and each further day is billed.
    return SetupCode(source.kind, code, None if source.kind == DEMO else "site")


def copy_notebook(original: Path, directory: Path, setup: SetupCode) -> bool:
    """Return False, and write nothing, if the path exists, even as a broken symlink."""
    notebook = nbformat.read(original, as_version=4)
    if is_adaptable(original, setup):
        cell = _get_setup_cell(notebook)
        cell.source = re.sub(r"(?m)\n^# For your own site.*", "", cell.source)
        for name, code in {"site": setup.site, "recent": setup.recent}.items():
            if code:
                lines = cell.source.split("\n")
                cell.source = "\n".join(f"{name} = {code}" if line.startswith(f"{name} = ") else line for line in lines)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":  # The docs are not beside the copies.
            cell.source = re.sub(r"\[([^]]+)\]\(\.\./(docs/[^)]+)\)", r"\1 (the project's `\2`)", cell.source)
    path = directory / original.name
    if os.path.lexists(path):
        return False
    with path.open("x", encoding="utf-8") as file:
        nbformat.write(notebook, file)
    return True


def is_adaptable(original: Path, setup: SetupCode) -> bool:
    cell = _get_setup_cell(nbformat.read(original, as_version=4))
    return ANY_SOURCE in cell.metadata.get("tags", ()) or (setup.kind == ATHENA and "rl.athena(" in cell.source)


def opens_source(path: Path, setup: SetupCode) -> bool:
    """Return whether the notebook, which may no longer be valid JSON, still opens this source."""
    setup_line = json.dumps(f"site = {setup.site}", ensure_ascii=False)[1:-1]
    return path.is_file() and setup_line in path.read_text(encoding="utf-8", errors="replace")


def _get_setup_cell(notebook: Any) -> Any:
    return next(cell for cell in notebook.cells if cell.cell_type == "code")


def _get_latest_period(site: Site) -> tuple[str, ...]:
    """Return a relative period if the logs are current, and otherwise their last days."""
    period = site.period
    if period.end > site.during(f"{_FRESH_DAYS}d").period.start:
        return (f"{_RECENT_DAYS}d",)
    first, last = (period.calendar.to_local_datetime(instant).date() for instant in (period.start, period.end - 1))
    return str(max(first, last - timedelta(days=_RECENT_DAYS - 1))), str(last)
