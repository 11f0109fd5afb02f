import pytest
from crawleruseragents import CRAWLER_USER_AGENTS_DATA

import rainlytics_nb as rl
from tests.logs import (
    CHROME,
    GOOGLEBOT,
    IPHONE,
    escape_log_value,
    get_only_row,
    get_rows,
    make_beacon,
    make_request,
    make_view,
)

ANDROID = (
    "Mozilla/5.0 (Linux; Android 15; {}) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0 Mobile Safari/537.36"
)
BROWSER_AGENTS = [
    ANDROID.format("CUBOT_P20"),
    ANDROID.format("CUBOT KingKong Build/X") + " [FB_IAB/FB4A;FBMF/CUBOT]",
    ANDROID.format("CPH2581 Build/AP3A.240617.008; wv"),
    "Mozilla/5.0 (compatible; MSIE 10.0; Windows NT 6.1; Trident/6.0)",
    "Opera/9.80 (J2ME/MIDP; Opera Mini/9.80; U; en) Presto/2.12 Version/12.16",
]
BOT_AGENTS = [
    "-",
    GOOGLEBOT,
    "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko); compatible; ChatGPT-User/1.0; +https://openai.com/bot",
    "ChatGPT-User/1.0",
    CHROME.replace("Chrome/", "HeadlessChrome/"),
    ANDROID.format("Pixel 9") + " NewSpider/1",
    CHROME + " Chrome-Lighthouse",
    CHROME + " OurUptimeCheck",
    "curl/8.5.0",
    "python-requests/2.32",
]


def test_bots_are_excluded_even_if_they_send_beacons(create_site):
    site = create_site(
        *(make_view(agent, "/person", agent=agent) for agent in BROWSER_AGENTS),
        *(make_view(agent, "/bot", agent=agent) for agent in BOT_AGENTS),
        *(make_beacon(agent, "signup", agent=agent) for agent in BOT_AGENTS),
        bot_agents=["ouruptimecheck"],
    )
    assert get_rows(site.pageviews(), "path", "views") == [("/person", len(BROWSER_AGENTS))]
    assert get_only_row(site.where(include_bots=True).overview(), "views", "custom_events") == (
        len(BROWSER_AGENTS + BOT_AGENTS),
        len(BOT_AGENTS),
    )


def test_almost_all_crawler_list_examples_are_bots(create_site):
    agents = sorted({agent for crawler in CRAWLER_USER_AGENTS_DATA for agent in crawler["instances"]})
    site = create_site(
        *(
            record
            for agent in agents
            for record in (make_view(agent, agent=agent), make_beacon(agent, "x", agent=agent))
        )
    )
    assert get_only_row(site.where(include_bots=True).overview(), "views") == len(agents)
    assert get_only_row(site.overview(), "views") <= 0.005 * len(agents)


def test_unknown_agent_counts_only_on_days_with_a_beacon(create_site):
    app_options = {"agent": "ReaderApp/3.1"}
    site = create_site(
        make_view("a", "/with", "09:00", **app_options),
        make_beacon("a", ("lcp", "/", 900), timestamp="23:00", **app_options),
        make_view("a", "/next-day", "2026-09-02 09:00", **app_options),
        make_view("b", "/other", "09:00", **app_options),
    )
    assert get_rows(site.pageviews(), "path") == [("/with",)]
    assert len(site.where(include_bots=True).pageviews()) == 3


def test_visitor_is_an_address_and_a_decoded_user_agent(create_site):
    site = create_site(
        make_view("a", "/1", logged_agent=escape_log_value(CHROME)),
        make_view("a", "/2", logged_agent=escape_log_value(escape_log_value(CHROME))),
        make_view("a", "/3", agent=IPHONE),
        make_view("b", "/4"),
    )
    assert get_only_row(site.overview(), "visitors") == 3


def test_total_is_a_distinct_count(create_site):
    hours = create_site(make_view("a", timestamp="09:00"), make_view("a", timestamp="15:00")).trend(
        "visitors", by="hour"
    )
    assert hours[hours["visitors"] > 0]["period"].dt.hour.tolist() == [9, 15]
    assert hours["visitors"].max() == 1
    assert hours.rl.total == {"visitors": 1}


def test_browsers_systems_and_devices(create_site):
    agents = {
        CHROME: ("Chrome family", "Windows", "Desktop"),
        CHROME + " Edg/141.0": ("Edge", "Windows", "Desktop"),
        IPHONE: ("Safari family", "iOS", "Mobile"),
        ANDROID.format("SM-X710").replace(" Mobile", ""): ("Chrome family", "Android", "Tablet"),
        "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0": ("Firefox", "Linux", "Desktop"),
        "Mozilla/5.0 (SMART-TV; Linux; Tizen 8.0) AppleWebKit/537.36 Safari/537.36": (
            "Safari family",
            "Linux",
            "Other",
        ),
    }
    site = create_site(*(make_view("a", agent=agent) for agent in agents))
    assert sorted(get_rows(site.explore("views", by=["browser", "os", "device"]))) == sorted(
        (*labels, 1) for labels in agents.values()
    )
    assert list(site.browsers().columns) == ["browser", "device", "views", "visitors"]


def test_record_without_address_is_a_view_but_not_a_visitor_or_visit(create_site):
    site = create_site(make_view("a"), make_view("b", address="-"), make_view("b", address="-"))
    assert get_only_row(site.overview(), "views", "visitors", "visits") == (3, 1, 1)


def test_logs_without_the_address_field(create_site):
    site = create_site(
        make_view("a", referrer="www.bing.com", address=None),
        make_view("a", "/b", address=None),
        make_beacon("a", "signup", address=None),
    )
    overview = site.overview()
    assert get_only_row(overview, "views", "visitors", "visits", "bounce_percent") == (2, None, None, None)
    assert any("c-ip" in note for note in overview.rl.notes)
    assert get_rows(site.referrers()) == [("www.bing.com", 1, None)]
    assert get_rows(site.explore("views", by="channel")) == [("Direct", 1), ("Organic search", 1)]
    assert get_rows(site.status_codes(), "status", "responses") == [(200, 2)]
    for run_query in (
        lambda: site.trend("visitors"),
        site.beacon_events,
        lambda: site.conversions("signup"),
        site.visits,
    ):
        with pytest.raises(rl.MissingFieldError, match="c-ip"):
            run_query()


def test_visitors_are_null_on_days_without_addresses(create_site):
    days = create_site(make_view("a", address=None), make_view("a", timestamp="2026-09-02 12:00")).trend(
        "views", "visitors", "visits"
    )
    assert get_rows(days, "views", "visitors", "visits") == [(1, None, None), (1, 1, 1)]
    assert any("c-ip" in note for note in days.rl.notes)


def test_rendered_only_keeps_visitors_who_rendered_a_page(create_site):
    site = create_site(
        make_view("styled"),
        make_request("styled", "/site.CSS", "18:00", type="text/css"),
        make_view("scripted"),
        make_beacon("scripted", ("lcp", "/", 1)),
        make_view("scraper"),
        make_request("scraper", "/photo.jpg", type="image/jpeg"),
        make_request("scraper", "/site.css", "2026-09-02 12:00", type="text/css"),
    ).during("2026-09-01")
    assert get_only_row(site.where(rendered_only=True).overview(), "visitors", "visits") == (2, 2)
    assert get_rows(site.where(rendered_only=True).status_codes(), "responses") == [(3,)]


def test_rendered_only_applies_to_visit_level_helpers(create_site):
    def make_search_visit(client):
        return [make_view(client, "/find?q=rain", "09:00"), make_view(client, "/answer", "09:01")]

    styled = make_request("styled", "/site.css", "09:00", type="text/css")
    site = create_site(*make_search_visit("styled"), styled, *make_search_visit("scraper")).where(rendered_only=True)
    assert get_only_row(site.searches(), "searches", "followed_by_page") == (1, 1)
    assert site.funnel("/find", "/answer")["visits"].tolist() == [1, 1]
    assert site.journeys()["views"].tolist() == [1, 1]
