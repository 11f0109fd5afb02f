import pytest

from rainlytics_nb.model.timeline import parse_rolling_window


@pytest.mark.parametrize(
    ("rolling", "expected"),
    [("6h", 6), ("1 hour", 1), ("6 hours", 6), ("2d", 48), ("2 days", 48), ("1w", 168), ("2 Weeks", 336)],
)
def test_rolling_window_accepts_short_and_long_unit_names(rolling, expected):
    assert parse_rolling_window(rolling, "hour") == expected
