import boto3
import pytest

import rainlytics_nb as rl
from tests.aws.environment import run_local_aws
from tests.aws.sites import create_table_from_records
from tests.logs import get_only_row, make_sample_day


def test_a_site_on_s3_keeps_to_its_budget_unless_that_is_lifted(file):
    file.write_text('[sites.a]\nsource = "s3://site-logs/rainlytics/"\nbudget = 0.0000001\nnow = 2026-09-03')
    with run_local_aws():
        client = boto3.client("s3", region_name="us-east-1")
        client.create_bucket(Bucket="site-logs")
        for path in (file.parent / "logs").rglob("*.gz"):
            client.upload_file(path, "site-logs", path.relative_to(file.parent / "logs").as_posix())
        with pytest.raises(rl.BudgetError):
            rl.open().overview()
        assert get_only_row(rl.open(budget=None).overview(), "views") == 9


@pytest.mark.athena
def test_a_site_on_athena_runs_one_query_for_each_result(file):
    with run_local_aws(trino=True) as aws:
        table = create_table_from_records(aws, file.parent / "table", make_sample_day())
        file.write_text(
            f'[sites.a]\nsource = "Athena"\ntable = "{table.name}"\nnow = 2026-09-03\n'
            'goals = {joined = "signup", read = "/b"}\nsegments = {a.path = "/a", b.path = "/b"}'
        )
        site = rl.open()
        results = site.goals(), site.funnel("/a", "joined"), site.segments(), site.sites()
        assert [result.iloc[:, 1].tolist() for result in results] == [[1, 1], [3, 1], [2, 1], [8, 1]]
        assert len({result.rl.cost.bytes_scanned for result in results}) == 1
        assert len(aws.athena.queries) == len(results)
