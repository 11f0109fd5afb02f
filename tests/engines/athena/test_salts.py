"""Visitor salts, against Rainlytics' test vectors."""

from zoneinfo import ZoneInfo

import pytest

from rainlytics_nb.engines.athena.engine import build_salt_message
from rainlytics_nb.engines.secret import derive_salt
from rainlytics_nb.periods import Calendar, parse_period

SECRET = "0123456789abcdef" * 4
DAY_SALT = "3ca6700f08ac3ccc7b79ad3048383733f505f0e3c7ef35bcfaf02a19795646b3"


def build_message(zone, first, last=None):
    return build_salt_message(parse_period(first, last, Calendar(ZoneInfo(zone), 0), 0))


@pytest.mark.parametrize(
    ("period", "salt"),
    [
        (("UTC", "2026-08-27"), DAY_SALT),
        (("UTC", "2026-08-27T14:00Z", "2026-08-27T15:00Z"), DAY_SALT),
        (("Europe/London", "2026-W35"), "c1c2ecc14d2e2afd219d2d386777070af716510997e1d191fb05c18667b7fa8c"),
        (("UTC", "2026-07"), "bb3a6ea3bb8e617c4981d3aa5afdb14d98e047eebc75f4475249df3a19755fce"),
    ],
)
def test_salts_match_the_test_vectors(period, salt):
    assert derive_salt(SECRET, build_message(*period)) == salt


def test_other_periods_have_distinct_messages():
    assert (
        build_message("Asia/Tokyo", "2026-08-27")
        == "rainlytics/report-visitor-salt/1/day/Asia%2FTokyo/-/2026-08-27/2026-08-28"
    )
    assert build_message("UTC", "2026-08-01", "2026-08-10") != build_message("UTC", "2026-08-01", "2026-08-11")
