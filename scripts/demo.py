"""The main job on the demo's logs: print a month's overview, and write a page of its charts."""

import sys
from pathlib import Path

import rainlytics_nb as rl
from rainlytics_nb.charts import charts_page
from rainlytics_nb.results.format import format_measure
from rainlytics_nb.results.metadata import get_metadata


def main(page: Path) -> None:
    month = rl.demo().during("2026-09")
    overview = month.overview(compare=True)
    metadata = get_metadata(overview)
    assert metadata
    formatted = {
        column.name: format_measure(overview.rl.total[column.name], column) for column in metadata.measure_columns
    }
    print(f"Overview: {metadata.scope}\n")
    for measure in metadata.measures:
        print(f"  {measure.label:<18}{formatted[measure.name]:>12}{formatted[f'{measure.name}_change']:>12}")

    purchase = rl.Goal(event="purchase", currency="GBP", minor_units=True)
    results = [
        overview,
        month.trend(compare=True),
        month.pageviews(limit=10, compare=True),
        month.referrers(limit=10),
        month.conversions(purchase, by="channel"),
        month.conversions("signup", by="week"),
        month.where(event=["signup", "add_to_cart", "purchase"]).beacon_events(by="day"),
    ]
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text(charts_page("The demo site", [result.rl.chart() for result in results]), encoding="utf-8")
    print(f"\nCharts: {page}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
