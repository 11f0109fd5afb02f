"""Identifies the visitor who sent a request. No address is among the outputs."""

import ipaddress
from collections.abc import Iterable, Sequence

from rainlytics_nb.config.settings import Network, Settings
from rainlytics_nb.model.rules import Rules
from rainlytics_nb.sql import CteBuilder, Dialect, quote_literal
from rainlytics_nb.sql.builder import Lookup
from rainlytics_nb.sql.expressions import build_case, build_if, build_or, coalesce_false, contains, extract_group

_IPV4 = r"[0-9]+\.[0-9]+\.[0-9]+\.[0-9]+"
# Spaces, as CloudFront escapes them, then the brackets and ports that some proxies add.
_FORWARDED_PADDING = r"\s|%(?:25)*(?:20|09)|\\x20"
_FORWARDED_PORT = rf"({_IPV4}):[0-9]+|\[([^\]]*)\](?::[0-9]+)?"


def build_visitor_lookup(rules: Rules, settings: Settings, salt: str) -> Lookup:
    def add_steps(builder: CteBuilder) -> None:
        dialect = builder.dialect
        is_trusted = coalesce_false(is_in_networks(dialect, "c_ip", settings.trusted_proxies))
        builder.add_columns("proxies", from_trusted_proxy=is_trusted)
        if settings.trusted_proxies:
            _add_forwarded_address(builder, settings.trusted_proxies)
        else:
            builder.add_columns("addresses", address="c_ip")
        builder.add_optional_columns("prefixes", address_prefix=_build_address_prefix(dialect, "address"))
        digest = build_visitor_digest(dialect, salt, rules.visitor_address_column, "coalesce(agent, '')")
        builder.add_columns(
            "visitors",
            visitor=build_if("address <> '-'", dialect.from_hex(f"substr({digest}, 1, 15)")),
            has_address_field="c_ip IS NOT NULL",
            from_ignored_address=coalesce_false(is_in_networks(dialect, "address", settings.ignore_addresses)),
            from_untrusted_proxy=coalesce_false("x_forwarded_for NOT IN ('-', '') AND NOT from_trusted_proxy"),
        )

    outputs = ("visitor", "has_address_field", "from_ignored_address", "from_untrusted_proxy")
    return Lookup(("c_ip", "x_forwarded_for", "agent"), add_steps, outputs)


def _add_forwarded_address(builder: CteBuilder, trusted_proxies: Sequence[Network]) -> None:
    """Add `address`: the last forwarded address that is not a trusted proxy. The client can forge earlier ones."""
    dialect = builder.dialect
    header = dialect.replaced(f"lower({dialect.decoded('x_forwarded_for')})", _FORWARDED_PADDING, "")
    hops = f"regexp_extract_all({dialect.replaced(header, _FORWARDED_PORT, r'\1\2')}, '[^,]+')"
    last_hop = dialect.find_last(hops, f"NOT {is_in_networks(dialect, 'item', trusted_proxies)}")
    builder.add_columns("hops", last_hop=build_if("from_trusted_proxy", last_hop))
    is_address = dialect.matches("last_hop", rf"\A(?:{_IPV4}|[0-9a-f]*:[0-9a-f:.]+)\z")
    builder.add_columns("addresses", address=build_if(is_address, "last_hop", "c_ip"))


def _build_address_prefix(dialect: Dialect, address: str) -> str:
    """Return an IPv4 address whole, and the /64 of an IPv6 address, since devices change the other 64 bits daily."""
    without_zeros = dialect.replaced(_expand_ipv6(address), r"(\A|:)0+", r"\1")
    cases = [
        (f"NOT {contains(address, ':')}", address),
        (contains(address, "."), extract_group(address, rf"({_IPV4})\z")),
    ]
    return f"coalesce({build_case(cases, extract_group(without_zeros, r'\A((?:[0-9a-f]*:){4})'))}, {address})"


def _expand_ipv6(address: str) -> str:
    """Replace `::` with the zero groups that it omits."""
    colon_count = f"length({address}) - length(replace({address}, ':', ''))"
    zero_groups = f"substr('0:0:0:0:0:0:0:', 1, 2 * greatest(0, 8 - ({colon_count})))"
    return f"replace(lower({address}), '::', ':' || {zero_groups})"


def build_visitor_digest(dialect: Dialect, salt: str, address: str, agent: str) -> str:
    """Compute the same visitor digest as Rainlytics."""
    return dialect.sha256(f"{quote_literal(salt)} || '|' || {address} || '|' || {agent}")


def is_in_networks(dialect: Dialect, address: str, networks: Iterable[Network]) -> str:
    """Test whether `address` is in any of `networks`. Uses regular expressions: DuckDB has no built-in IP type."""
    return build_or(
        dialect.matches(address, _build_ipv4_pattern(network))
        if isinstance(network, ipaddress.IPv4Network)
        else dialect.matches(_expand_ipv6(address), _build_ipv6_pattern(network))
        for network in networks
    )


def _build_ipv4_pattern(network: ipaddress.IPv4Network) -> str:
    octets = [
        "[0-9]+" if high - low == 255 else f"(?:{'|'.join(map(str, range(low, high + 1)))})"
        for low, high in zip(network[0].packed, network[-1].packed, strict=True)
    ]
    return r"\A(?:::[fF]{4}:)?" + r"\.".join(octets) + r"\z"


def _build_ipv6_pattern(network: ipaddress.IPv6Network) -> str:
    groups = []
    for lowest, highest in zip(network[0].exploded.split(":"), network[-1].exploded.split(":"), strict=True):
        group = ""
        for index, (low, high) in enumerate(zip(lowest, highest, strict=True)):
            digits = "".join(f"{digit:x}" for digit in range(int(low, 16), int(high, 16) + 1))
            is_optional = set(lowest[: index + 1]) == {"0"}
            group = f"(?:{group}[{digits}])" + "?" * is_optional
        groups.append(group)
    return r"\A" + ":".join(groups) + r"\z"
