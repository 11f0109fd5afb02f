"""Writes docs/glossary.md from the declared measures and dimensions."""

import pkgutil
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path

from rainlytics_nb import analysis, model
from rainlytics_nb.model.dimensions import DIMENSIONS
from rainlytics_nb.model.measures import EVENT_MEASURES, MEASURES, Measure

PAGE = Path(__file__).parent.parent / "docs" / "glossary.md"


def list_other_measures() -> Iterator[Measure]:
    for package in (model, analysis):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            for value in vars(import_module(module.name)).values():
                for item in value if isinstance(value, tuple) else [value]:
                    if isinstance(item, Measure) and item.description and item not in MEASURES.values():
                        yield item


def format_measure_rows(measures: Iterable[Measure]) -> str:
    def format_additivity(measure: Measure) -> str:
        return "over days only" if measure.is_additive_over_days else "yes" if measure.is_additive else "no"

    return "\n".join(
        dict.fromkeys(f"| `{item.name}` | {item.description} | {format_additivity(item)} |" for item in measures)
    )


def build_glossary() -> str:
    dimensions = "\n".join(
        f"| `{item.name}` | {item.level.value} | {item.description} |" for item in DIMENSIONS.values()
    )
    return f"""# Glossary

`python scripts/glossary.py` writes this page from the declarations that the queries use.
[How things are counted](counting.md) has the rules behind them.

## Measures

`explore()`, `trend()` and `overview()` take these.

| Measure | Meaning | Adds across rows |
| --- | --- | --- |
{format_measure_rows(EVENT_MEASURES.values())}

`explore()` and `trend()` also take these server measures. One call can't mix the two lists.

| Measure | Meaning | Adds across rows |
| --- | --- | --- |
{format_measure_rows(measure for measure in MEASURES.values() if measure.table == "responses")}

## Dimensions

`by=` and `where()` take these. `by=` also takes `hour`, `day`, `week`, `month`, `quarter` or `year`.
A visit's dimension holds for each of its events too.

| Dimension | Of | Meaning |
| --- | --- | --- |
{dimensions}

## The other helpers' columns

| Column | Meaning | Adds across rows |
| --- | --- | --- |
{format_measure_rows(sorted(list_other_measures(), key=lambda measure: (measure.name, measure.description)))}
"""


if __name__ == "__main__":
    PAGE.write_text(build_glossary(), encoding="utf-8")
