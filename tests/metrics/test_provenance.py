import pytest

from tests.fuzz import make_fuzzed_records
from tests.logs import GOOGLEBOT, get_only_row, get_rows, make_beacon, make_request, make_sample_day, make_view
from tests.metrics.reference import generate_traffic
from tests.metrics.test_people_rules import BROWSER_AGENTS

GPTBOT = "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.{}; +https://openai.com/gptbot)"


def test_reconcile_has_one_step_per_rule(create_site):
    records = [
        make_view("a", "/", "09:00:00"),
        make_view("a", "/", "09:00:01"),
        make_request("a", "/cached", status=304, type="-"),
        make_view("cubot", agent=BROWSER_AGENTS[0]),
        make_beacon("a", ("lcp", "/"), ("route", "/app"), ("route", "/app/2")),
        make_request("a", "/app.js", type="text/javascript"),
        make_request("a", "/gone", status=404),
        make_request("a", "/moved", status=301),
        make_view("me", "/admin"),
        make_view("bot", agent=GOOGLEBOT),
        make_view("bot", agent="curl/8"),
        make_view("app", agent="ReaderApp/1"),
    ]
    steps = create_site(*records, ignore_paths="/admin").reconcile(to="rainlytics")
    assert [row for row in get_rows(steps) if row[1] or "views" in row[0]] == [
        ("all requests", 12, 12),
        ("ignored traffic", -1, 11),
        ("bots", -2, 9),
        ("unsure clients", -1, 8),
        ("beacons", -1, 7),
        ("assets", -1, 6),
        ("errors and redirects", -2, 4),
        ("repeats", -1, 3),
        ("route views", 2, 5),
        ("views", 0, 5),
        ("route views, which Rainlytics leaves out", -2, 3),
        ("pages with no HTML type, such as 304s", -1, 2),
        ("people that Rainlytics takes for bots", -1, 1),
        ("ignored pages", 1, 2),
        ("bots that Rainlytics misses", 1, 3),
        ("unsure clients' pages", 1, 4),
        ("repeated pages", 1, 5),
        ("Rainlytics' page views", 0, 5),
    ]


@pytest.mark.parametrize("seed", range(2))
def test_reconcile_steps_end_at_the_view_count_of_each_rule_set(create_site, seed):
    records = [*(hit.to_record() for hit in generate_traffic(seed)), *make_fuzzed_records(seed)]
    records = [{**record, "timestamp(ms)": str(max(int(record["timestamp(ms)"]), 1792627200000))} for record in records]
    site, rainlytics_site = create_site(*records, tz="Asia/Tokyo"), create_site(*records, rules="rainlytics")
    remaining = site.reconcile(to="rainlytics").set_index("step")["remaining"]
    assert remaining["all requests"] == len(records)
    assert remaining["views"] == get_only_row(site.overview(), "views")
    assert remaining["Rainlytics' page views"] == get_only_row(rainlytics_site.overview(), "views")
    filtered_site = site.where(host="example.com", path="/a", include_bots=True)
    by_day = filtered_site.reconcile(by="day")
    assert by_day[by_day["step"] == "views"]["remaining"].tolist() == filtered_site.trend("views")["views"].tolist()


@pytest.fixture
def crawled_site(create_site):
    return create_site(
        *(make_view("openai", f"/{version}", agent=GPTBOT.format(version)) for version in range(3)),
        make_request("openai", "/robots.txt", type="text/plain", agent=GPTBOT.format(0)),
        make_view("openai", timestamp="2026-09-02 12:00", agent="ChatGPT-User/1.0; +https://openai.com/bot"),
        make_view("google", agent=GOOGLEBOT),
        make_view("slack", agent="Slackbot-LinkExpanding 1.0 (+https://api.slack.com/robots)"),
        make_view("uptime", agent="Mozilla/5.0+(compatible; UptimeRobot/2.0; http://www.uptimerobot.com/)"),
        make_view("script", agent="curl/8.5.0"),
        make_view("new", agent="Mozilla/5.0 (compatible; BrandNewSpider/0.1)"),
        *(make_view(client, referrer="chatgpt.com") for client in "ab"),
        make_view("c", referrer="www.perplexity.ai"),
    )


def test_crawler_names_ignore_the_version(crawled_site):
    result = crawled_site.crawlers()
    assert get_rows(result) == [
        ("GPTBot", "AI training", 4, 3),
        ("BrandNewSpider", "tool", 1, 1),
        ("ChatGPT-User", "AI answering", 1, 1),
        ("Googlebot", "search", 1, 1),
        ("Slackbot", "link preview", 1, 1),
        ("UptimeRobot", "monitor", 1, 1),
        ("curl", "tool", 1, 1),
    ]
    assert result.rl.total == {"requests": 10, "pages": 9}
    second_day = crawled_site.during("2026-09-02").crawlers(by="day", compare=True, limit=1)
    assert get_only_row(second_day, "crawler", "requests", "requests_previous") == ("ChatGPT-User", 1, 0)


def test_crawlers_by_company_include_referred_visits(crawled_site):
    result = crawled_site.crawlers(by="company")
    assert get_rows(result) == [("OpenAI", 4, 2, 2), ("Perplexity", 0, 1, 0)]
    assert result.rl.total["pages"] == 4


def test_site_without_bots_has_no_crawlers(create_site):
    site = create_site(make_view("a"))
    assert (len(site.crawlers()), len(site.crawlers(by="company")), len(site.not_found())) == (0, 0, 0)


def test_not_found_lists_followed_links_first_and_probes_last(create_site):
    not_found = {"status": 404}
    site = create_site(
        *(make_request("scanner", "/.env", referrer="www.google.com", **not_found) for _ in range(5)),
        *(make_request("bot", "/old", agent=GOOGLEBOT, **not_found) for _ in range(4)),
        *(make_request("typist", "/pricng", **not_found) for _ in range(3)),
        *(
            make_request(client, "/old.php", referrer="https://example.com/blog/%C3%A9?key=1", **not_found)
            for client in "ab"
        ),
        make_request("c", "/old", referrer="https://forum.example.org/t/1", **not_found),
        make_request("scanner", "/shell.php", agent="curl/8", **not_found),
    )
    assert get_rows(site.not_found()) == [
        ("/old.php", "/blog/é", 2, "followed link"),
        ("/old", "forum.example.org", 1, "followed link"),
        ("/pricng", None, 3, "no referrer"),
        ("/old", None, 4, "crawler"),
        ("/.env", "www.google.com", 5, "probe"),
        ("/shell.php", None, 1, "probe"),
    ]
    assert get_only_row(site.not_found(by="day", limit=1), "path") == "/old.php"


def test_every_view_has_a_next_page_or_an_exit_even_after_the_period(create_site):
    day = create_site(*make_sample_day()).where(host="example.com").during("2026-09-01")
    assert get_rows(day.journeys()) == [
        ("/", "/a", 2),
        ("/a", "(exit)", 2),
        ("/b", "(exit)", 1),
        ("/b", "/c", 1),
        ("/c", "(exit)", 1),
    ]
    assert get_rows(day.journeys("/a")) == [("/a", "(exit)", 2), ("(entrance)", "/a", 1), ("/", "/a", 1)]
    assert "path is /aa" in " ".join(day.journeys("/aa").rl.notes)


def test_journey_total_counts_each_view_once(create_site):
    steps = create_site(make_view("a", "/", "09:00"), make_view("a", "/a", "09:01"), make_view("b", "/a")).journeys(
        "/a"
    )
    assert steps["views"].tolist() == [2, 1, 1]
    assert (steps.rl.total, steps.rl.additive) == ({"views": 2}, {"views": False})


def test_journeys_by_path_equal_the_default(create_site):
    site = create_site(*make_sample_day())
    for page in (None, "/a"):
        assert site.journeys(page, by="path").equals(site.journeys(page))
