"""Writes summaries and reports in the layout in which Rainlytics stores them."""

import json
from urllib.parse import quote

import pandas as pd

import rainlytics_nb as rl

COLUMNS = {
    "pageviews": "path views",
    "referrers": "referrer views",
    "browsers": "browser device views",
    "status-codes": "status responses",
    "cache-hit-ratio": "hits misses hit_percent",
    "searches": "term searches redirected",
    "beacon-events": "page event events",
    "beacon-totals": "event events total",
    "web-vitals": "vital p75 samples",
    "javascript-errors": "page message errors",
    "conversions-signup": "converted visitors converted_percent",
    "conversions-thank-you": "converted visitors converted_percent",
    "conversions-thank-you-by-device": "device converted visitors converted_percent",
}


def format_timestamp(timestamp):
    return f"{timestamp.tz_convert('UTC'):%Y-%m-%dT%H:%M:%S}.000Z"


def make_question(name, **filters):
    defaults = {"includeBots": False, "limit": 20, "param": "q", "redirectStatuses": ["302", "303", "307"]}
    return {"name": name, **defaults, **filters}


def make_table(name, rows):
    columns = COLUMNS[name].split()
    cells = [[None if cell is None else str(cell) for cell in row] for row in rows]
    return {"columns": columns, "rows": [dict(zip(columns, row, strict=True)) for row in cells]}


def make_section(name, *rows, accuracy="exact", **filters):
    return {
        "question": make_question(name, **filters),
        "accuracy": accuracy,
        "value": {"type": "rows", **make_table(name, rows)},
    }


def make_visitor_section(count, **filters):
    value = {"type": "visitor-count", "count": {"distinct": count, "additive": False}}
    return {"question": make_question("pageviews", **filters), "accuracy": "exact", "value": value}


class Deployment:
    def __init__(self, directory):
        self.directory = directory

    def open_site(self, **settings):
        return rl.summaries(self.directory, **{"now": "2026-12-01", **settings})

    def write_window(self, start_label, *rows, name="pageviews", visitors=None, **filters):
        """`start_label` is a UTC day, or an hour such as 2026-09-01T14."""
        is_hourly = "T" in start_label
        start = pd.Timestamp(start_label, tz="UTC")
        granularity = "hourly" if is_hourly else "daily"
        until = start + pd.Timedelta(hours=1 if is_hourly else 24)
        body = {
            "question": make_question(name, **filters),
            "window": {"granularity": granularity, "from": format_timestamp(start), "until": format_timestamp(until)},
            **make_table(name, rows),
            **({} if visitors is None else {"visitors": {"distinct": visitors, "additive": False}}),
        }
        return self._write_document(f"summaries/v1/{name}/{granularity}/{start_label}{'Z' * is_hourly}.json", body)

    def write_days(self, first, last, *rows, **options):
        for day in pd.date_range(first, last):
            self.write_window(f"{day:%Y-%m-%d}", *rows, **options)

    def write_hours(self, first, last, *rows, **options):
        for hour in pd.date_range(first, last, freq="h"):
            self.write_window(f"{hour:%Y-%m-%dT%H}", *rows, **options)

    def write_report(self, unit, starts_on, *sections, zone="UTC"):
        start = pd.Timestamp(starts_on, tz=zone)
        period = {"unit": unit, "timeZone": zone, "from": format_timestamp(start)}
        period["until"] = format_timestamp(start + pd.DateOffset(**{f"{unit}s": 1}))
        key = f"reports/v1/{quote(zone, safe='')}/{unit}{'/monday' * (unit == 'week')}/{starts_on}.json"
        return self._write_document(key, {"period": period, "sections": list(sections)})

    def _write_document(self, key, body):
        path = self.directory / key
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"schemaVersion": 1, "addedLater": {"by": "a newer release"}, **body}))
        return path


def join_notes(frame):
    return " ".join(frame.rl.notes)
