"""What the scrubbing stage masks and keeps. Each table maps a text to its stored form, and is loaded as one site."""

import unicodedata
from collections import Counter

import pytest

import rainlytics_nb as rl
from tests.logs import encode_uri_component, get_rows, make_beacon, make_request, make_view, to_epoch_ms
from tests.planted_secrets import ENCODINGS, make_planted_records
lazy from tests.aws.sites import open_athena_site

IGNORE_PATHS = ["/private/*", "/u/*/inbox/*", "/me", "/my café/*"]
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiI3In0.c2lnbmF0dXJl"
HEX = "9f86d081884c7d659a2feaa0c55ad015"
UUID = "550e8400-e29b-41d4-a716-446655440000"
RANDOM = "q7ZxK2mWp9RtY4vBn8LcD3hJf6GsA1eU5oXi"
DECOMPOSED = unicodedata.normalize("NFD", "café")


def keep_texts(*texts):
    return {text: text for text in texts}


PATHS = {
    "/(S(lit3py55t21z5v55vlm25s55))/a.aspx": "/a.aspx",
    "/shop/(X(1)S(abc)F(d-e_f))/b.aspx": "/shop/b.aspx",
    "/cb%253Ftoken=X": "/cb?[hidden]",
    "/cb%3Fcode": "/cb?[hidden]",
    "/p&token=X": "/p&[hidden]",
    "/p&token=X%20Y%3Fz": "/p&[hidden]",
    "/app%23/reset/X": "/app#[hidden]",
    "/whois/203.0.113.5": "/whois/[address]",
    "/logs/access_203.0.113.5.txt": "/logs/access_[address].txt",
    "/whois/2001:db8::7/map": "/whois/[address]/map",
    "/bad%zz/ann%2540mail%2Eexample": "/bad%zz/[email]",
    "/a/ann%2525%2534%2530mail.example": "/a/[email]",
    f"/reset/{HEX}": "/reset/[token]",
    f"/reset/MQ/c3k2xq-{HEX}/": "/reset/[token]/",
    f"/account/confirm-email/{UUID}": "/account/confirm-email/[token]",
    "/invite/Ab3dE9xQ": "/invite/[token]",
    f"/checkout/session/{UUID}/success": "/checkout/session/[token]/success",
    f"/checkout/session/{UUID}/payment/cancel.html": "/checkout/session/[token]/payment/cancel.html",
    "/user%20guide/private/intro": "/user guide/private/intro",
    f"/s/{RANDOM}/edit": "/s/[token]/edit",
    f"/t/{JWT}": "/t/[token]",
    "/pay/4111111111111111": "/pay/[card]",
    "/pay/378282246310005": "/pay/[card]",
    "/pay/5555-5555-5555-4444": "/pay/[card]",
    "/call/+447700900124": "/call/[phone]",
    "/find/078-05-1120": "/find/[id]",
    "/C:/Users/Ann%20Lee/a.html": "/C:/Users/[user]/a.html",
    "/Users/ann/Downloads/a.html": "/Users/[user]/Downloads/a.html",
    "/private%25252FX": "/[ignored]",
    "/login/https://example.com/private/X%20Y": "/login/https://example.com/[ignored]",
    f"/{encode_uri_component(DECOMPOSED)}": "/café",
    "/c%2525": "/c%25",
    "/é%00/ann@mail.example": r"/é\x00/[email]",
    **keep_texts(
        "/product/12345678",
        "/p/5012345678900",
        "/p/4111111111111112",
        "/phone/12345678",
        "/dp/0306406152",
        "/p/SKU-415-555-0132",
        "/search/part+123456789",
        "/2026/09/01/a-post",
        "/backup-2026-09-01-12-30.tar.gz",
        "/releases/1.2.3.4/",
        "/app-1.2.3.4.html",
        "/docs/v10.20.30.40/",
        "/oid/1.3.6.1.4.1.311",
        f"/assets/app.{HEX}.js",
        f"/img/{RANDOM}.webp",
        f"/commit/{HEX}",
        f"/orders/{UUID}",
        "/blog/how-to-reset-your-password-in-2026",
        "/auth/iOS-installation-guide",
        "/auth/oauth2",
        "/api/AbstractSingletonProxyFactoryBean2",
        "/wiki/iPhone_vs_iOS_vs_macOS_comparison_2024",
        "/q&a/what-is-it",
        "/Users/42/posts",
        "/docs/private/keys",
        "/media",
        "/cars;colour=red",
    ),
}
MESSAGES = {
    "GET /x?filter=(a)&key=SECRET failed": "GET /x failed",
    "GET /x?name=O'Neil&key=SECRET failed": "GET /x failed",
    'Bad URL "/x?f={"a":1}&key=SECRET".': 'Bad URL "/x".',
    "GET /x?name=Ann and&key=SECRET": "GET /x and",
    "Failed (login.php?token=SECRET)": "Failed (login.php)",
    "No route /#/reset/TOKEN here": "No route / here",
    "At /cb#access_token=SECRET": "At /cb",
    "Failed https%3A%2F%2Fa.example%2Fx%3Fk%3DSECRET 100%": "Failed https://a.example/x 100%",
    f"Refused Bearer {JWT}": "Refused Bearer [token]",
    "Refused Bearer eyJhbGciOi.": "Refused Bearer [token]",
    "Authorization: Basic dXNlcjpwYXNz refused": "Authorization: Basic [hidden] refused",
    "Fetch https://user:PASS@WORD@localhost/api": "Fetch https://[hidden]@localhost/api",
    '{"password":"X","page":2}': '{"password":[hidden],"page":2}',
    r'"{\"accessToken\": \"a b\\\"c\"}"': '"{"accessToken": [hidden]}"',
    "Login with password: hunter failed": "Login with password: [hidden] failed",
    "Sent Cookie: a=1; theme=SECRET twice": "Sent Cookie: [hidden] twice",
    "Invalid API key sk_live_abcdefghijkl": "Invalid API key [token]",
    f"No session {HEX}.": "No session [token].",
    f"Unknown {HEX}": "Unknown [token]",
    "At file:///C:/Users/NAME/a.html:3": "At file:///C:/Users/[user]/a.html:3",
    "At file:///home/name/a.html": "At file:///home/[user]/a.html",
    r"ENOENT C:\Users\Ann Lee\a.txt": r"ENOENT C:\Users\[user]\a.txt",
    "GET https://example.com/private/TOKEN 404": "GET https://example.com/[ignored] 404",
    r"{'url':'\/private\/TOKEN'}": "{'url':'/[ignored]'}",
    "At /u/7/inbox/TOKEN and /me.": "At /[ignored] and /[ignored].",
    f"At /my%20{DECOMPOSED}/TO%20KEN now": "At /[ignored] now",
    r"No ann\u0040mail.example, bo&#64;mail.example": "No [email], [email]",
    "No ann (at) mail (dot) example or bo at gmail.com": "No [email] or [email]",
    "From 203.0.113.5,203.0.113.6:443": "From [address],[address]:443",
    "From [2001:db8:0:1:2:3:4:5]:443": "From [[address]]:443",
    "GET https://ec2-203-0-113-5.compute-1.amazonaws.com/a": "GET https://ec2-[address].compute-1.amazonaws.com/a",
    "Invalid: 4111 1111 1111 1112": "Invalid: [card]",
    "Declined 4111111111111111,5555555555554444です": "Declined [card]です",
    "Invalid card number 4111111111111112": "Invalid card number [id]",
    "Not (415) 555-0132, 020 7946 0958 or +44 7700 900124です": "Not [phone], [phone] or [phone]です",
    "Bad phone: 4155550132": "Bad phone: [phone]",
    "Bad GB82 WEST 1234 5698 7654 32 or QQ 12 34 56 C": "Bad [id] or [id]",
    **keep_texts(
        "TypeError: Cannot read properties of null (reading 'dataset')",
        "SyntaxError: Unexpected token '<', \"<!DOCTYPE \"... is not valid JSON",
        "SyntaxError: Unexpected token: '{'",
        "Invalid token: expired",
        "Invalid password: too short",
        "Bearer authentication is required",
        "Firebase: Error (auth/wrong-password).",
        f"Loading chunk 42 failed. (error: https://example.com/static/42.{HEX}.js)",
        "render@https://cdn.example/npm/lib@1.2.3/app.js:2001:15",
        "draw@app.js:10:5",
        "'#main > a[href=x]' is not a valid selector",
        "Timed out at 2026-09-01 12:30:45.123 (1788264000000), after 0.4111111111111111 s",
        "Needs Chrome/141.0.0.0 or version 2.14.10.3",
        "GET /docs/private/keys, /media: 100%25",
    ),
}
SUBJECTS = {
    "ann@mail.example": "[email]",
    "4111111111111111": "[card]",
    "/private/TOKEN": "/[ignored]",
    JWT: "[token]",
    **keep_texts("order-1", "1234567890", "112-3456789-1234567", UUID, HEX, f"cs_live_{RANDOM}", "/pricing#faq"),
}
LINKS = {
    "tel:+447700900124": "tel:[phone]",
    "tel:0132-555-01": "tel:[phone]",
    "https://wa.me/447700900123": "wa.me/[phone]",
    "mailto:ann@mail.example?subject=Hi": "mailto:[email]",
    "http://203.0.113.5:8080/a": "[address]/a",
    "http://c-203-0-113-5.isp.example/a": "c-[address].isp.example/a",
    "https://example.com/private/TOKEN.pdf": "/[ignored]",
    "https://cdn.example/private/TO%20KEN.pdf": "cdn.example/[ignored]",
    "https://shop.example/item/123456789012": "shop.example/item/123456789012",
}
CAMPAIGNS = {
    "sept?token=SECRET": "sept",
    "from-203.0.113.5": "from-[address]",
    "ann@mail.example": "[email]",
    DECOMPOSED: "café",
    **keep_texts("Q&A 2026-09-01", "120210123456780123", "a1b2c3d4e5-EMAIL_CAMPAIGN_2026_09_01_10_30", "50% off?"),
}
TERMS = {
    **dict.fromkeys(
        [
            *("4111 1111 1111 1111", "078-05-1120", "(415) 555-0132", "+44 7700 900 124", "555-0132", "order 12345"),
            *("０９０１２３４５６７８", "name @ gmail.com", "name@gmail", "203.0.113.5", "/private/x", RANDOM),
        ],
        "[hidden]",
    ),
    DECOMPOSED.upper(): "café",
    **keep_texts("order 1234", "2026-09-01", "1920 1080", "python 3.15.1", "c#/f#", "api key", "reset password"),
}


def test_paths(create_site):
    start_ms = to_epoch_ms("12:00")
    records = [make_view(path, path, start_ms + index) for index, path in enumerate(PATHS)]
    site = create_site(*records, ignore_paths=IGNORE_PATHS)
    assert dict(zip(PATHS, site.events()["path"], strict=True)) == PATHS


def test_error_messages(create_site):
    records = [make_beacon("a", ("error", f"/{index:03}", "", "", text)) for index, text in enumerate(MESSAGES)]
    errors = create_site(*records, ignore_paths=IGNORE_PATHS).javascript_errors().sort_values("page")
    assert dict(zip(MESSAGES, errors["message"], strict=True)) == MESSAGES


def test_subjects_links_and_search_terms(create_site):
    tables = {"purchase": SUBJECTS, "outbound": LINKS, "search": TERMS}
    expected = {(event, text): stored for event, table in tables.items() for text, stored in table.items()}
    records = [make_beacon(text, (event, f"/{index:03}", "", text)) for index, (event, text) in enumerate(expected)]
    events = create_site(*records, ignore_paths=IGNORE_PATHS).events().sort_values("path")
    assert dict(zip(expected, events["subject"], strict=True)) == expected


def test_campaigns_and_hosts(create_site):
    site = create_site(
        *(make_view(text, f"/?utm_campaign={encode_uri_component(text)}") for text in CAMPAIGNS),
        make_view("a", referrer="ec2-203-0-113-5.compute-1.amazonaws.com", host="203.0.113.6:443"),
        make_view("b", referrer="5.113.0.203.static.isp.example", host="2026-09-01.example.com"),
    )
    rows = get_rows(site.explore("views", by=["utm_campaign", "referrer", "host"]))
    assert {row[:3] for row in rows} == {
        *((campaign, None, "example.com") for campaign in CAMPAIGNS.values()),
        (None, "ec2-[address].compute-1.amazonaws.com", "[address]"),
        (None, "[address].static.isp.example", "2026-09-01.example.com"),
    }


def test_ignored_page_that_links_to_a_missing_one_is_masked(create_site):
    missing = make_request("a", "/gone", status=404, referrer="https://example.com/private/TOKEN")
    site = create_site(missing, ignore_paths=IGNORE_PATHS)
    assert get_rows(site.not_found(), "path", "referrer") == [("/gone", "/[ignored]")]


def test_ignored_path_is_found_in_relative_urls_and_behind_session_ids(create_site):
    messages = ["fetch private/X failed", "./../private/X", "/api/x;/private/X", "/a|/private/X"]
    errors = [make_beacon("a", ("error", "/", "", "", message)) for message in messages]
    views = [make_view("a", path) for path in ("/", "/me;jsessionid=zz", "/(S(abc))/private/x")]
    site = create_site(*errors, *views, ignore_paths=IGNORE_PATHS)
    expected = {"fetch [ignored] failed", "./[ignored]", "/api/x;/[ignored]", "/a|/[ignored]"}
    assert set(site.javascript_errors()["message"]) == expected
    assert get_rows(site.pageviews(), "path") == [("/",)]


def test_rainlytics_rules_keep_masked_values_distinct(create_site):
    paths = ["/u/ann@mail.example", "/u/ann@mail.example", "/u/bo@mail.example", f"/{DECOMPOSED}", "/café"]
    rows = get_rows(create_site(*(make_view("a", path) for path in paths), rules="rainlytics").pageviews())
    assert sorted((path.partition("#")[0], views) for path, views, _ in rows) == [
        (f"/{DECOMPOSED}", 1),
        ("/café", 1),
        ("/u/[email] ", 1),
        ("/u/[email] ", 2),
    ]


@pytest.mark.athena
def test_planted_secrets_give_the_same_rows_on_both_engines(aws_with_trino, tmp_path):
    records, _ = make_planted_records(seed=2, encodings=ENCODINGS[::2])
    settings = {"ignore_paths": IGNORE_PATHS, "now": "2026-12-01"}
    pulled = open_athena_site(aws_with_trino, tmp_path, records, **settings).pull()

    def list_rows(site):
        site = site.where(include_bots=True)
        events = site.events().drop(columns=["visitor", "visit"])
        results = [events, site.javascript_errors(), site.not_found(), site.crawlers()]
        return [Counter(get_rows(result)) for result in results]

    assert list_rows(pulled) == list_rows(rl.logs(tmp_path, **settings))
