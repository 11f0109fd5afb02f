from itertools import count

import pytest

lazy from tests.aws.environment import run_local_aws
lazy from tests.aws.sites import open_athena_site


@pytest.fixture(scope="module")
def aws_with_trino():
    with run_local_aws(trino=True) as servers:
        yield servers


@pytest.fixture(params=["files", pytest.param("athena", marks=pytest.mark.athena)])
def create_site(request, create_site, tmp_path):
    """Run each test that creates a site on both engines."""
    if request.param == "files":
        return create_site
    aws, indices = request.getfixturevalue("aws_with_trino"), count()

    def create(*records, **settings):
        return open_athena_site(aws, tmp_path / f"logs-{next(indices)}", records, **{"now": "2026-12-01", **settings})

    return create
