"""Which requests belong to one visitor. Each row's path is the name of its expected visitor."""

from tests.logs import get_only_row, get_rows, make_view

PROXIES = ["203.0.113.0/24", "2001:db8:ffff::/48"]


def make_views(addresses_by_path):
    """Takes `c-ip`, or a pair of `c-ip` and `x-forwarded-for`. The views are minutes apart, so none is a repeat."""
    for path, addresses in addresses_by_path.items():
        for minute, address in enumerate(addresses):
            client, forwarded = address if isinstance(address, tuple) else (address, "-")
            yield make_view("unused", path, f"12:{minute:02}", address=client, x_forwarded_for=forwarded)


def count_visitors(site):
    pages = site.pageviews()
    return dict(get_rows(pages, "path", "visitors")), pages.rl.total["visitors"]


def test_an_ipv6_visitor_is_a_64_bit_prefix(create_site):
    visitors = {
        "/a": ["2001:db8:1:2::1", "2001:db8:1:2:aaaa:bbbb:cccc:dddd", "2001:0DB8:0001:0002:0:0:0:9", "2001:db8:1:2::"],
        "/b": ["2001:db8::1", "2001:db8:0:0:1::", "2001:db8::1:2:3:4"],
        "/c": ["2001:db8::1:2:3:4:5", "2001:db8:0:1::"],
        "/d": ["2001:db8:1:20::1"],
        "/e": ["2001:db8:12::1"],
        "/f": ["192.0.2.1", "::ffff:192.0.2.1"],
        "/g": ["::ffff:192.0.2.2"],
    }
    assert count_visitors(create_site(*make_views(visitors))) == (dict.fromkeys(visitors, 1), len(visitors))


def test_rainlytics_rules_count_whole_addresses(create_site):
    site = create_site(*make_views({"/": ["2001:db8:1:2::1", "2001:db8:1:2::2"]}), rules="rainlytics")
    assert count_visitors(site) == ({"/": 2}, 2)


def test_a_trusted_proxy_is_replaced_by_the_last_untrusted_address(create_site):
    visitors = {
        "/three-proxies": [
            ("203.0.113.1", "192.0.2.1"),
            ("203.0.113.2", "192.0.2.1"),
            ("2001:db8:ffff::1", "192.0.2.1"),
        ],
        "/chain": [
            "192.0.2.2",
            ("203.0.113.1", "192.0.2.2,%20203.0.113.9"),
            ("203.0.113.1", r"192.0.2.2,\x202001:db8:ffff::7"),
            ("203.0.113.1", "192.0.2.2:51234,203.0.113.9:443"),
        ],
        "/forged-prefix": [("203.0.113.1", "192.0.2.1,%2520192.0.2.3"), ("203.0.113.1", "unknown,192.0.2.3")],
        "/untrusted-sender": [("198.51.100.1", "192.0.2.1"), ("198.51.100.1", "192.0.2.2")],
        "/ipv6": [("203.0.113.1", "2001:db8:1:2::1"), ("203.0.113.2", "%5B2001:DB8:1:2::2%5D:443")],
        "/no-address": ["203.0.113.7", ("203.0.113.7", "192.0.2.1,unknown"), ("203.0.113.7", "203.0.113.8")],
    }
    ignored = {"/office": [("203.0.113.1", "192.0.2.99")]}
    site = create_site(*make_views(visitors | ignored), trusted_proxies=PROXIES, ignore_addresses="192.0.2.99")
    assert count_visitors(site) == (dict.fromkeys(visitors, 1), len(visitors))


def test_the_forwarded_header_is_ignored_by_default(create_site):
    site = create_site(*make_views({"/": [("203.0.113.1", "192.0.2.1"), ("203.0.113.1", "192.0.2.2")]}))
    assert get_only_row(site.overview(), "visitors") == 1
