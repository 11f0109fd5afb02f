"""Random requests with malformed escapes and separators in every field that a client controls."""

import random

from tests.logs import make_request

FRAGMENTS = [
    *"%%%+&=;,/?#@.'\\ab1 é\0",
    "%25",
    "%2525",
    "%252C",
    "%253B",
    "%ff",
    "%25E5",
    "%E5%A5%BD",
    "%00",
    "route",
    "1e999",
]


def make_fuzzed_text(rng):
    return "".join(rng.choices(FRAGMENTS, k=rng.randrange(12)))


def make_fuzzed_records(seed, count=400):
    rng = random.Random(seed)
    queries = ["v=2&b={}", "v=1&e={}&p={}&n={}&s={}", "q={}&utm_source={}", "v=2&b=outbound%252C{}%252C%252C{}", "{}"]
    return [
        make_request(
            f"intruder {rng.randrange(5)}",
            timestamp=f"2026-09-01 12:{rng.randrange(60):02}",
            stem=rng.choice(["/_rainlytics", f"/{make_fuzzed_text(rng)}"]),
            query=rng.choice(queries).format(*(make_fuzzed_text(rng) for _ in range(4))),
            host=rng.choice(["intruder.example", f"intruder{make_fuzzed_text(rng)}"]),
            **{"cs(Referer)": rng.choice(["https://", ""]) + make_fuzzed_text(rng)},
            **rng.choice([{}, {"logged_agent": make_fuzzed_text(rng)}, {"sc_status": make_fuzzed_text(rng)}]),
        )
        for _ in range(count)
    ]
