"""A query's period, its comparison period, and their buckets."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise

from rainlytics_nb.errors import QuestionError
from rainlytics_nb.periods import DAY_MS, HOUR_MS, Buckets, Period
from rainlytics_nb.sql import CteBuilder, Dialect
from rainlytics_nb.sql.expressions import build_case, build_if, is_in_time_ranges

MAX_WINDOW_BUCKETS = 400


@dataclass(frozen=True)
class QueryPeriod:
    """The period or its comparison, truncated at the present. `scan_start` is earlier for a rolling window."""

    period: Period
    buckets: Buckets | None
    scan_start: int


@dataclass(frozen=True)
class Timeline:
    period: Period
    now: int = field(compare=False)
    previous: Period | None = None
    granularity: str | None = None
    #: How many buckets each row counts: its own and those before it.
    window: int = 1
    #: Set to truncate both periods where the logs end, so that equal durations are compared.
    coverage_end: int | None = None

    @cached_property
    def periods(self) -> tuple[QueryPeriod, ...]:
        elapsed = self.period.truncate_at(self.coverage_end or self.now)
        buckets = self.period.get_buckets(self.granularity) if self.granularity else None
        periods = [self._build_query_period(elapsed, buckets)]
        if self.previous:
            is_in_progress = elapsed != self.period and not elapsed.is_empty
            previous = self.previous.truncate_to_duration_of(elapsed) if is_in_progress else self.previous
            aligned = self.previous.get_aligned_buckets(self.period, buckets) if buckets else None
            if buckets and len(buckets) == self.window == 1:
                # A single bucket equals the total, so it is compared with the whole previous period.
                aligned = Buckets(buckets.unit, (self.previous.start, self.previous.end))
            periods.append(self._build_query_period(previous.truncate_at(self.now), aligned))
        return tuple(periods)

    @cached_property
    def comparison_indices(self) -> list[int | None]:
        """For each of the period's buckets, the index of the bucket that it is compared with."""
        assert self.previous
        counts = (len(item.buckets) - self.window + 1 if item.buckets else 1 for item in self.periods)
        current_count, previous_count = counts
        if self.granularity == "hour" and current_count > 1:
            return self.previous.match_hours(self.period)
        return [number if number < previous_count else None for number in range(current_count)]

    def _build_query_period(self, period: Period, buckets: Buckets | None) -> QueryPeriod:
        if buckets is None or self.window == 1:
            return QueryPeriod(period, buckets, period.start)
        offsets = range(1 - self.window, 0)
        lead_edges = [period.calendar.add_units(buckets.edges[0], buckets.unit, offset) for offset in offsets]
        return QueryPeriod(period, Buckets(buckets.unit, (*lead_edges, *buckets.edges)), lead_edges[0])

    @property
    def ranges(self) -> list[tuple[int, int]]:
        return [(item.scan_start, item.period.end) for item in self.periods]

    def build_range_predicate(self, before: int = 0, after: int = 0) -> str:
        """Return SQL for the rows in any range, widened by `before` and `after` milliseconds."""
        return is_in_time_ranges((start - before, end + after) for start, end in self.ranges)

    @cached_property
    def _offsets(self) -> list[tuple[int, int]]:
        starts, ends = zip(*self.ranges, strict=True)
        return self.period.calendar.list_utc_offsets(min(starts) - 3 * DAY_MS, max(ends))

    def to_local_time(self, instant: str) -> str:
        """Return SQL for the wall-clock time of an instant near the ranges, in milliseconds."""
        offsets = self._offsets
        cases = [(f"{instant} < {change}", str(offset)) for (_, offset), (change, _) in pairwise(offsets)]
        return f"({instant} + {build_case(cases, str(offsets[-1][1]))})"

    def add_steps(self, builder: CteBuilder) -> None:
        """Keep the rows in range, and add `period_index` (1 for the comparison), `bucket` and `in_total`."""

        def select_by_period(values: list[str]) -> str:
            return build_case([("period_index = 0", values[0])], values[1]) if self.previous else values[0]

        if not self.previous:
            builder.select_columns("periods", "*", where=self.build_range_predicate(), period_index="0")
        elif max(start for start, _ in self.ranges) < min(end for _, end in self.ranges):
            # The two ranges overlap, so a row can be in both periods.
            builder.repeat_rows("periods", "period_index", 2)
            predicates = [is_in_time_ranges([time_range]) for time_range in self.ranges]
            builder.filter_rows("in_range", select_by_period(predicates))
        else:
            period_index = build_if(is_in_time_ranges(self.ranges[:1]), "0", "1")
            builder.select_columns("periods", "*", where=self.build_range_predicate(), period_index=period_index)
        bucket = select_by_period([_compile_bucket_index(builder.dialect, item.buckets) for item in self.periods])
        if self.window == 1:
            builder.add_columns("buckets", bucket=bucket, in_total="TRUE")
            return
        period_start = select_by_period([str(item.period.start) for item in self.periods])
        builder.add_columns("base_buckets", base_bucket=bucket)
        builder.repeat_rows("windows", "window_offset", self.window)
        window_end, lead_count = "base_bucket + window_offset", self.window - 1
        in_total = f"window_offset = 0 AND time_ms >= {period_start}"
        columns = {"bucket": f"{window_end} - {lead_count}", "in_total": in_total}
        builder.select_columns("buckets", "*", where=f"{window_end} >= {lead_count}", **columns)


def parse_rolling_window(rolling: str | None, granularity: str) -> int:
    """Return how many buckets a rolling window such as "7d" spans."""
    if rolling is None:
        return 1
    lengths = {"hour": HOUR_MS, "day": DAY_MS, "week": 7 * DAY_MS}
    match = re.fullmatch(r"([1-9]\d*) ?(h|d|w)(?:ours?|ays?|eeks?)?", str(rolling).strip().lower())
    if not match:
        raise QuestionError(f'Invalid rolling={rolling!r}. Give hours, days or weeks, such as "24h", "7d" or "4w".')
    length = int(match[1]) * next(length for unit, length in lengths.items() if unit.startswith(match[2]))
    if granularity not in lengths or length % lengths[granularity]:
        raise QuestionError(
            f"rolling={rolling!r} is not a whole number of {granularity}s. "
            'Use by="hour", "day" or "week", and a window that they divide.'
        )
    if length // lengths[granularity] > MAX_WINDOW_BUCKETS:
        raise QuestionError(
            f"rolling={rolling!r} exceeds the limit of {MAX_WINDOW_BUCKETS} buckets. Use a coarser by=."
        )
    return length // lengths[granularity]


def _compile_bucket_index(dialect: Dialect, buckets: Buckets | None) -> str:
    """Return SQL with one division for each run of buckets of equal length."""
    if not buckets:
        return "0"
    cases, first = [], 0
    for length, run in groupby(end - start for start, end in pairwise(buckets.edges)):
        after = first + len(list(run))
        if length:
            number = f"{first} + {dialect.quotient(f'time_ms - {buckets.edges[first]}', length)}"
            cases.append((f"time_ms < {buckets.edges[after]}", number))
        first = after
    return build_case(cases)
