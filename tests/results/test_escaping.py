"""Control characters from the logs never reach a terminal."""

import pytest

import rainlytics_nb as rl
from rainlytics_nb.model.notes import Note
from rainlytics_nb.text import escape_control_characters, unescape_control_characters
from tests.logs import encode_uri_component, make_view

TEXT, ESCAPED = "é\x1b[2j\x9b\u202e", r"é\x1b[2j\x9b\u202e"
RECORDS = [make_view("a", f"/?q={encode_uri_component(TEXT)}"), make_view("b", "/?q=caf%C3%A9")]


@pytest.mark.parametrize("rules", ["people", "rainlytics"])
def test_labels_are_escaped(create_site, rules):
    searches = create_site(*RECORDS, rules=rules).searches()
    assert set(searches["term"]) == {ESCAPED, "café"}
    assert ESCAPED in str(searches)


def test_an_escaped_label_matches_as_a_filter(create_site):
    site = create_site(make_view("a", f"/{encode_uri_component(TEXT)}"), make_view("b"))
    assert site.where(path=f"/{ESCAPED}").pageviews()["path"].tolist() == [f"/{ESCAPED}"]


def test_the_results_and_errors_of_custom_sql_are_escaped(create_site):
    site = create_site(*RECORDS)
    values = (
        f"'{TEXT}' AS \"{TEXT}\", ['{TEXT}', NULL], {{'a': '{TEXT}'}}, MAP {{'{TEXT}': 1}}, '{TEXT}'::ENUM('{TEXT}')"
    )
    text = site.sql(f"SELECT {values}, NULL::VARCHAR").to_string()
    assert not set(text) & set("\x1b\x9b\u202e")
    assert text.count("[2j") >= 6
    with pytest.raises(rl.QuestionError, match=r"\\x1b"):
        site.sql(f"SELECT CAST('{TEXT}' AS integer)")


def test_notes_are_escaped():
    assert str(Note("code", TEXT, TEXT)) == f"{ESCAPED} {ESCAPED}"


def test_unescaping_restores_only_control_characters():
    text = f"{TEXT}\0\r\t\\x41\\u00e9"
    assert unescape_control_characters(escape_control_characters(text)) == text
