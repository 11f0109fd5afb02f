"""Run every Python example in the README, the docs and the docstrings.

No page is ever skipped. An example that needs AWS and has no entry in `AWS_FIXTURES` fails, because the resources
that it names do not exist.
"""

import doctest
import inspect
import re
import secrets
import time
from pathlib import Path

import boto3
import pandas as pd
import pytest

import rainlytics_nb as rl
from rainlytics_nb.results.accessor import ResultAccessor
from scripts import glossary
from tests.engines.summaries.deployment import Deployment
from tests.logs import make_sample_day, make_view, write_delivery
lazy from tests.aws.environment import run_local_aws
lazy from tests.aws.sites import create_table_from_records

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# The fixture that provides the AWS resources of a page or a docstring.
AWS_FIXTURES = {
    "athena.md": "athena_table",
    "s3.md": "s3_bucket",
    "summaries.md": "s3_bucket",
    "athena": "athena_table",
    "estimate": "athena_table",
    "pull": "athena_table",
    "saved_query": "athena_table",
    "summaries": "s3_bucket",
}


def make_param(name, code):
    fixture = AWS_FIXTURES.get(name)
    return pytest.param(code, fixture, id=name, marks=[pytest.mark.athena] if fixture == "athena_table" else [])


def collect_page_examples():
    for page in PAGES:
        if blocks := re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE):
            yield make_param(page.name, "\n".join(blocks))


def collect_docstring_examples():
    exports = [getattr(rl, name) for name in dir(rl)]
    members = [member for owner in (rl.Site, ResultAccessor) for _, member in inspect.getmembers(owner)]
    for item in dict.fromkeys([rl, *exports, *filter(inspect.isfunction, members)]):
        examples = doctest.DocTestParser().get_examples(item.__doc__ or "")
        if code := "".join(example.source for example in examples if doctest.SKIP not in example.options):
            yield make_param(item.__name__, code)


@pytest.fixture
def s3_bucket(aws, tmp_path_factory, monkeypatch):
    """The name of a bucket with logs and stored summaries."""
    directory = write_delivery(tmp_path_factory.mktemp("bucket"), make_sample_day())
    Deployment(directory).write_days("2026-08-01", "2026-09-30", ("/", 5), visitors=2)
    bucket = aws.s3.create_bucket(directory)
    monkeypatch.setenv("RAINLYTICS_SUMMARY_BUCKET", bucket)
    return bucket


@pytest.fixture
def athena_table(tmp_path_factory):
    """A Rainlytics deployment. Its logs end today, so that the default period has a request."""
    records = [
        make_view("a", timestamp="2026-08-01 12:00"),
        *make_sample_day(),
        make_view("a", "/", int(time.time()) * 1000),
    ]
    database = f"docs_{secrets.token_hex(4)}"
    with run_local_aws(trino=True) as aws, pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAINLYTICS_DATABASE", database)
        directory = tmp_path_factory.mktemp("table")
        create_table_from_records(aws, directory, records, name="cloudfront_logs", database=database)
        sql = "SELECT cs_uri_stem AS path, count(*) AS views FROM cloudfront_logs GROUP BY 1 ORDER BY 2 DESC LIMIT 20"
        aws.athena.add_named_query("rainlytics-pageviews", sql, database=database)
        boto3.Session().client("ssm").put_parameter(Name="/rainlytics/visitor-salt", Value="ab", Type="SecureString")
        yield


@pytest.fixture
def run_example(request, demo_logs, tmp_path, monkeypatch):
    """Return a function that runs code as a reader would, with `site` open, and returns its global variables."""
    (tmp_path / "cloudfront-logs").symlink_to(demo_logs)
    monkeypatch.chdir(tmp_path)

    def run(code, fixture):
        if fixture == "s3_bucket":
            code = code.replace("my-logs", request.getfixturevalue(fixture))
        elif fixture:
            request.getfixturevalue(fixture)
        site = rl.athena() if fixture == "athena_table" else rl.demo(requests=60_000)
        namespace = {"rl": rl, "pd": pd, "site": site}
        exec(code, namespace)
        return namespace

    return run


@pytest.mark.parametrize(("code", "fixture"), list(collect_page_examples()))
def test_page_examples_run(run_example, code, fixture):
    namespace = run_example(code, fixture)
    if fixture == "athena_table":
        assert len(namespace["local"].pageviews())
    elif fixture == "s3_bucket":
        assert namespace["september"].overview()["views"][0] > 0


@pytest.mark.parametrize(("code", "fixture"), list(collect_docstring_examples()))
def test_docstring_examples_run(run_example, code, fixture):
    if fixture:
        assert run_example(f"result = {code}", fixture)["result"] is not None
    else:
        run_example(code, fixture)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_python_block_escapes_collection(page):
    """An indented or differently labelled code fence would never run."""
    fences = re.findall(r"(?im)^.*(?:```|~~~) *(?:py|ipython).*$", page.read_text(encoding="utf-8"))
    assert set(fences) <= {"```python"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_glossary_is_up_to_date():
    assert glossary.PAGE.read_text(encoding="utf-8") == glossary.build_glossary(), "run python scripts/glossary.py"
