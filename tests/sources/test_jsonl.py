"""The fast path for uniform JSON lines returns what a JSON parser returns, or None."""

import json
import random

import pytest

from rainlytics_nb.sources.formats.jsonl import parse_uniform_lines

KEYS = ("aa", "b(c)", "dd")
RECORDS = [dict(zip(KEYS, values, strict=True)) for values in (("1", "", "x, y"), ("好", "a:", "}{"), ("-", "a", "d"))]
INSERTIONS = [*'"\\\n\r\t\0 ,:{}[]a1', "", '""', '","aa":"']


def make_lines(end="\n", separators=(",", ":")):
    return "".join(json.dumps(record, ensure_ascii=False, separators=separators) + end for record in RECORDS)


@pytest.mark.parametrize("text", [make_lines(), make_lines("\r\n"), make_lines(separators=(", ", ": "))])
def test_uniform_lines_take_the_fast_path(text):
    assert parse_uniform_lines(text.encode(), KEYS, KEYS).to_pylist() == RECORDS
    assert parse_uniform_lines(text.encode(), KEYS, ["dd"])["dd"].to_pylist() == ["x, y", "}{", "d"]


def test_mutated_lines_parse_as_json_does_or_are_declined():
    rng, original, parsed_count = random.Random(5), make_lines(), 0
    for _ in range(20_000):
        text = original
        for _ in range(rng.randint(1, 3)):
            offset = rng.randrange(len(text) - 1)
            text = text[:offset] + rng.choice(INSERTIONS) + text[offset + rng.randrange(3) :]
        table = parse_uniform_lines(text.encode(), KEYS, KEYS)
        if table is not None and len(table) == text.count("\n"):
            assert table.to_pylist() == [json.loads(line, strict=False) for line in text.split("\n")[:-1]]
            assert "\0" not in text
            parsed_count += 1
    assert parsed_count > 500
