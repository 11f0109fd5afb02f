"""Each dialect method gives the same result on DuckDB and, through PyAthena, on Trino."""

import duckdb
import pytest
lazy import pyathena

from rainlytics_nb.compiler.visitors import build_visitor_digest
from rainlytics_nb.sql import AthenaDialect, CteBuilder, DuckDBDialect, GroupAggregates, quote_identifier, quote_literal
from rainlytics_nb.sql.expressions import extract_group, split_part
lazy from tests.aws.environment import run_local_aws


@pytest.fixture(scope="module", params=["duckdb", pytest.param("athena", marks=pytest.mark.athena)])
def engine(request):
    if request.param == "duckdb":
        yield DuckDBDialect(), lambda query: duckdb.sql(query).fetchall()
        return
    with run_local_aws(trino=True), pyathena.connect(work_group="rainlytics", poll_interval=0.05) as connection:
        yield AthenaDialect(), lambda query: connection.cursor().execute(query).fetchall()


@pytest.fixture
def dialect(engine):
    return engine[0]


@pytest.fixture
def run_query(engine):
    return engine[1]


def build_values_table(values):
    """Build a table of each index `n` and value `v`. Reading a column prevents constant folding."""
    return f"(VALUES {', '.join(f'({n}, {quote_literal(value)})' for n, value in enumerate(values))}) AS t (n, v)"


@pytest.fixture
def evaluate(run_query):
    """A function that maps each of `values` to the result of `expression`, which reads it as `v`."""

    def evaluate_expression(expression, values):
        results = run_query(f"SELECT {expression} FROM {build_values_table(values)} ORDER BY n")
        return dict(zip(values, (result for (result,) in results), strict=True))

    return evaluate_expression


def test_decoded(dialect, evaluate):
    decoded = {
        "a+b%20c": "a+b c",
        "%E5%a5%BD": "好",
        "%c3%A9%e0%A4%85%f0%9f%98%80": "éअ😀",
        "%F0%9F%98%80": "😀",
        "%2541": "%41",
        "a\n%41": "a\nA",
    }
    unchanged = ["100%", "%zz%20", "%ff", "%C0%80", "%ED%A0%80", "%ed%a0%80", "%F4%90%80%80", "%E5%A5", "", None]
    expected = decoded | dict(zip(unchanged, unchanged, strict=True))
    assert evaluate(dialect.decoded("v"), expected) == expected


def test_tolerant_decoding_and_normalization(dialect, evaluate):
    expected = {"%zz%41+": "%zzA+", "%%%41%": "%%A%", "%ff%C3%A9%2541": "%ff\xe9%41", "e%CC%81%00e%CC%81": "\xe9\0\xe9"}
    assert evaluate(dialect.normalize_unicode(dialect.decode_valid_escapes("v")), expected) == expected


def test_matches(dialect, evaluate):
    expected = {"a bot": True, "a bot\n": False, "a BOT": False, "": False, None: None}
    assert evaluate(dialect.matches("v", r"bot\z"), expected) == expected


def test_replaced(dialect, evaluate):
    expected = {"a1 b2": "1a 2b", "c": "c", None: None}
    assert evaluate(dialect.replaced("v", "([a-z])([0-9])", r"\2\1"), expected) == expected
    assert evaluate(dialect.replaced("v", "a", "$1"), ["aba"]) == {"aba": "$1b$1"}
    assert evaluate(dialect.replaced("v", "[é好]", "'ü"), ["éa好"]) == {"éa好": "'üa'ü"}


def test_quotient(dialect, evaluate):
    expected = {0: 0, 7: 4, 8: 4, 2**60 + 1: 2**59 + 1}
    assert evaluate(dialect.quotient("v + 1", 2), expected) == expected


def test_visitor_digest_matches_rainlytics(dialect, evaluate):
    salt = "3ca6700f08ac3ccc7b79ad3048383733f505f0e3c7ef35bcfaf02a19795646b3"
    expected = {"203.0.113.7": "343A5B519B8B1CD410F0DDCA2A1A0024937177785479A871C3873F91E5B768E3", None: None}
    assert evaluate(build_visitor_digest(dialect, salt, "v", "'Mozilla/5.0%20(X11)'"), expected) == expected


def test_from_hex(dialect, evaluate):
    expected = {"F" * 15: 2**60 - 1, "00A": 10, None: None}
    assert evaluate(dialect.from_hex("v"), expected) == expected


def test_hash_text(dialect, evaluate):
    results = evaluate(dialect.hash_text("v"), ["a", "b", "", None])
    assert results.pop(None) is None
    assert len(set(results.values())) == 3
    assert evaluate(dialect.hash_text("v"), ["b"]) == {"b": results["b"]}


def test_lag_ignoring_nulls(dialect, run_query):
    table = build_values_table([None, 3, None, 5, None])
    results = run_query(f"SELECT {dialect.lag_ignoring_nulls('v', 'ORDER BY n')} FROM {table} ORDER BY n")
    assert results == [(None,), (None,), (3,), (3,), (5,)]


def test_percentile(dialect, run_query):
    cases = [(50, "v < 5"), (75, "v < 5"), (76, "v < 5"), (0, "TRUE"), (7, "TRUE"), (95, "TRUE"), (50, "v < 0")]
    percentiles = ", ".join(dialect.percentile("v", percent, predicate) for percent, predicate in cases)
    assert run_query(f"SELECT {percentiles} FROM {build_values_table([None, *range(100, 0, -1)])}") == [
        (2, 3, 4, 1, 7, 95, None)
    ]


def test_build_unnest(dialect, run_query):
    unnested = dialect.build_unnest(build_values_table(["a;;b", None, "c"]), "split(v, ';')", "item", "item_number")
    results = run_query(f"SELECT n, item_number, item FROM ({unnested}) ORDER BY n, item_number")
    assert results == [(0, 1, "a"), (0, 2, ""), (0, 3, "b"), (2, 1, "c")]


def test_no_match_is_null(evaluate):
    expected = {"a/b": "b", "a/": None, "a": None, None: None}
    assert evaluate(split_part("v", "/", 2), expected) == evaluate(extract_group("v", "/(.*)"), expected) == expected


def test_quoting(run_query):
    values = ("it's", "\\n", "100% %(a)s ?", "a\0b", "好", 0.1, -(2**62), True)
    name = quote_identifier('a"; --')
    columns = ", ".join(f"{quote_literal(value)} AS {name}" for value in values)
    assert run_query(f"SELECT {columns}") == [values]


def test_group_aggregates(dialect, run_query):
    builder = CteBuilder(dialect, build_values_table(["a", "a", None, None, "b"]))
    builder.add_columns("source")
    builder.add_group_aggregates(
        "aggregated",
        GroupAggregates(("v",), {"early": ("count", "1"), "latest": ("max", "n")}, "n < 3"),
    )
    results = run_query(builder.build_query(f"SELECT early, latest FROM {builder.last_step} ORDER BY n"))
    assert results == [(2, 1), (2, 1), (1, 2), (1, 2), (0, None)]
