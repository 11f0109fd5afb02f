"""Opening a table, and each error that AWS can return. No SQL runs."""

import boto3
import pytest

import rainlytics_nb as rl
from rainlytics_nb.engines.secret import read_secret
from tests.aws import layouts
from tests.logs import make_view


@pytest.fixture
def table(create_table):
    return create_table(make_view("a"))


@pytest.fixture
def no_retries(monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setattr("rainlytics_nb.engines.athena.workgroup._MAX_ATTEMPTS", 1)


def test_defaults_match_rainlytics_and_opening_runs_no_query(aws, create_table, monkeypatch):
    create_table(make_view("a"), name="cloudfront_logs")
    monkeypatch.setenv("RAINLYTICS_DATABASE", "")
    site = rl.athena(now="2026-09-07 12:00")

    assert "rainlytics.cloudfront_logs on Athena" in repr(site)
    assert site.period == site.during("7d").period
    assert aws.athena.calls == ["GetWorkGroup"]
    assert aws.s3.requests == []


def test_keywords_override_environment_variables(aws, create_table, monkeypatch):
    create_table(make_view("a"), name="cloudfront_logs", database="mine")
    aws.athena.add_workgroup("ours")
    del aws.athena.workgroups["rainlytics"]
    monkeypatch.setenv("RAINLYTICS_DATABASE", "mine")
    monkeypatch.setenv("RAINLYTICS_WORKGROUP", "ours")

    assert "mine.cloudfront_logs" in repr(rl.athena())
    with pytest.raises(rl.SourceError, match=r"no table other\.cloudfront_logs in us-east-1.*database="):
        rl.athena(database="other")
    with pytest.raises(rl.SourceError, match=r"no Athena workgroup 'other' in us-east-1.*workgroup="):
        rl.athena(workgroup="other")


def test_region_comes_from_the_keyword_the_session_or_either_variable(table, open_table, monkeypatch):
    with pytest.raises(rl.SourceError, match="in eu-west-1"):
        open_table(table, session=boto3.Session(), region="eu-west-1")
    with pytest.raises(rl.SourceError, match="in eu-west-2"):
        open_table(table, session=boto3.Session(region_name="eu-west-2"))
    monkeypatch.setenv("AWS_REGION", "eu-west-3")
    with pytest.raises(rl.SourceError, match="in eu-west-3"):
        open_table(table)


@pytest.mark.parametrize(
    ("unset_variables", "pattern"),
    [
        (["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "no AWS credentials.*aws configure"),
        (["AWS_DEFAULT_REGION"], "no AWS region.*AWS_REGION"),
    ],
)
def test_missing_credentials_or_region_raise(table, open_table, monkeypatch, unset_variables, pattern):
    for name in unset_variables:
        monkeypatch.delenv(name)
    with pytest.raises(rl.SourceError, match=pattern):
        open_table(table)


def test_an_unknown_profile_raises(table, open_table, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "typo")
    with pytest.raises(rl.SourceError, match=r"typo.*list-profiles"):
        open_table(table)


@pytest.mark.parametrize(
    ("action", "code", "pattern"),
    [
        ("athena:*", "ExpiredTokenException", "login has expired.*aws sso login"),
        ("athena:*", "UnrecognizedClientException", "does not accept these credentials"),
        ("athena:GetWorkGroup", "AccessDeniedException", "denied to GetWorkGroup.*IAM policy"),
        ("glue:GetTable", "AccessDeniedException", "denied to GetTable.*IAM policy"),
        ("s3:List*", "AccessDenied", "denied to s3:ListBucket.*IAM policy"),
        ("athena:StartQueryExecution", "AccessDeniedException", "denied to StartQueryExecution"),
        ("athena:StartQueryExecution", "ExpiredTokenException", "login has expired"),
        ("athena:StartQueryExecution", "TooManyRequestsException", "throttling.*fewer queries"),
    ],
)
def test_aws_errors_name_the_cause_and_the_fix(aws, table, open_table, no_retries, capsys, action, code, pattern):
    aws.inject_error(action, code, times=None)
    with pytest.raises(rl.SourceError, match=pattern):
        open_table(table).overview()
    assert capsys.readouterr().err == ""


def test_a_failed_query_is_explained_and_costs_nothing(aws, table, open_table):
    site = open_table(table)
    aws.athena.fail_next_query()
    with pytest.raises(rl.SourceError, match=r"both buckets.*Access Denied"):
        site.overview()
    aws.athena.fail_next_query("HIVE_CURSOR_ERROR: Row is not a valid JSON Object")
    with pytest.raises(rl.SourceError, match=r"damaged.*rl\.logs"):
        site.overview()
    assert site.estimate().budget_left == 1


def test_an_unusable_workgroup_raises(aws, table, open_table):
    aws.athena.add_workgroup("ducks", engine="Athena DuckDB")
    with pytest.raises(rl.SourceError, match=r"runs on Athena DuckDB.*engine version 3.*workgroup="):
        open_table(table, workgroup="ducks")
    with pytest.raises(rl.SourceError, match="'primary' has no query result location"):
        open_table(table, workgroup="primary")


def test_a_table_without_log_columns_raises(aws, open_table, tmp_path):
    with pytest.raises(rl.SourceError, match=r"not a table of CloudFront access logs.*price, status"):
        open_table(aws.create_table(tmp_path, layouts.Layout("json", {"price": "int", "status": "string"})))


@pytest.mark.parametrize(
    "keywords", [{"budget": -1}, {"budget": "5"}, {"budget": float("nan")}, {"session": "me"}, {"workgroup": 3}]
)
def test_an_invalid_argument_raises_with_its_name(table, open_table, keywords):
    with pytest.raises(rl.QuestionError, match=next(iter(keywords))):
        open_table(table, **keywords)


def test_the_secret_is_read_from_ssm(aws, table, open_table):
    boto3.Session().client("ssm").put_parameter(Name="/rainlytics/visitor-salt", Value=" ab ", Type="SecureString")
    assert read_secret("ssm:/rainlytics/visitor-salt") == " ab "
    with pytest.raises(rl.SourceError, match=r"'/typo' in us-east-1.*no such parameter"):
        open_table(table, secret="ssm:/typo")


def test_oversized_sql_is_rejected_before_it_is_sent(aws, table, open_table):
    site = open_table(table).where(path=[f"/{number:0100}" for number in range(3000)])
    with pytest.raises(rl.QuestionError, match=r"at most 262,144.*pull\(\)"):
        site.pageviews()
    assert aws.athena.queries == []
