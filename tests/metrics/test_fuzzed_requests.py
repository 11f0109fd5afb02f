import random
import re
from urllib.parse import unquote

import pytest

from rainlytics_nb.text import escape_control_characters
from tests.fuzz import make_fuzzed_records, make_fuzzed_text
from tests.logs import get_rows, make_sample_day, make_view


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rules", ["people", "rainlytics"])
def test_fuzzed_requests_neither_fail_queries_nor_affect_other_hosts(create_site, seed, rules):
    clean, fuzzed = (
        create_site(*make_sample_day(), *extra_records, rules=rules)
        for extra_records in ([], make_fuzzed_records(seed))
    )
    assert len(fuzzed.where(include_bots=True).events()) > 100
    assert get_rows(fuzzed.where(host="example.com").overview()) == get_rows(clean.where(host="example.com").overview())


def decode_if_valid(text):
    try:
        return text if re.search("%(?![0-9a-fA-F]{2})", text) else unquote(text, errors="strict")
    except UnicodeDecodeError:
        return text


def test_path_decoding_matches_urllib(create_site):
    rng = random.Random(0)
    escapes = [
        "".join(
            f"%{rng.choice([0x41, 0x80, 0xA0, 0xBF, 0xC0, 0xC2, 0xE0, 0xED, 0xF0, 0xF4, 0x90]):02X}"
            for _ in range(rng.randrange(1, 5))
        )
        for _ in range(1500)
    ]
    stems = [f"/{text}" for text in [*escapes, *(re.sub("[@?&#]", "", make_fuzzed_text(rng)) for _ in range(500))]]
    site = create_site(*(make_view("a", stem=stem) for stem in stems))
    expected = {escape_control_characters(decode_if_valid(decode_if_valid(stem))) for stem in stems}
    assert set(site.status_codes(by="path")["path"]) == expected
