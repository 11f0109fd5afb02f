"""Open test records as a site on Athena."""

import pandas as pd

import rainlytics_nb as rl
from tests.aws import layouts
from tests.logs import write_delivery


def create_table_from_records(aws, directory, records, **options):
    """Create a Rainlytics table with a column for each field in any of `records`."""
    fields = dict.fromkeys(key for record in records for key in record)
    return aws.create_table(
        write_delivery(directory, records), layouts.build_rainlytics_layout(fields=fields), **options
    )


def open_athena_site(aws, directory, records, **settings):
    """Open a site whose period is the days of `records`, which is the default for local files."""
    site = rl.athena(table=create_table_from_records(aws, directory, records).name, **settings)
    times = pd.to_datetime([int(record["timestamp(ms)"]) for record in records], unit="ms", utc=True)
    days = times.tz_convert(site.period.calendar.zone).date
    return site.during(days.min(), days.max())
