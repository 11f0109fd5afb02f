"""The dimensions by which a query can be split or filtered."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from functools import partial
from typing import Any

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.model import spellings, user_agents
from rainlytics_nb.model.channels import CHANNELS
from rainlytics_nb.model.filters import Matcher, to_matcher
from rainlytics_nb.model.rules import Rules
from rainlytics_nb.model.tables import ALL_TABLES


class DimensionLevel(Enum):
    EVENT = "an event"
    VISIT = "a visit"
    TIME = "time"


@dataclass(frozen=True)
class Dimension:
    name: str
    label: str
    description: str
    level: DimensionLevel
    column: str = ""
    #: `str`, `bool` or `int`. An `int` dimension is sorted by value, as a distribution.
    type: type = str
    required_fields: tuple[str, ...] = ()
    tables: tuple[str, ...] = ("events",)
    text_format: spellings.TextFormat = spellings.TextFormat()  # noqa: RUF009
    #: For a custom dimension: each label with the filter that selects it. Other rows get `default_label`.
    groups: tuple[tuple[str, Filter], ...] = ()
    default_label: str | None = None

    @property
    def base_dimensions(self) -> tuple[Dimension, ...]:
        """The built-in dimensions from which this one is computed."""
        return _get_base_dimensions(self.groups) or (self,)


@dataclass(frozen=True)
class Filter:
    dimension: Dimension
    matcher: Matcher
    #: If True, text matches only itself, and not its other spellings.
    is_verbatim: bool = False

    def __str__(self) -> str:
        return f"{self.dimension.name} {self.matcher}"


def make_filter(dimension: Dimension, condition: object, rules: Rules) -> Filter:
    """Create a filter, checking the values in `condition` against the type of `dimension`."""
    is_verbatim = dimension.name in rules.verbatim_dimensions

    def convert_value(operator: str, value: Any) -> Any:
        if value is None and operator == "is":
            return None
        if dimension.type is str and operator not in ("at_least", "at_most") and type(value) in (str, int):
            return str(value) if is_verbatim else dimension.text_format.normalize(str(value), operator == "is")
        if dimension.type is bool and operator == "is" and isinstance(value, bool):
            return value
        if dimension.type is int and operator not in ("starts_with", "contains"):
            if type(value) in (int, float):
                return value
            if isinstance(value, str) and value.isdecimal():
                return int(value)
        expected = {
            str: "text, a list, rl.starts_with() or rl.contains()",
            bool: "True or False",
            int: "a number, a list, rl.at_least() or rl.at_most()",
        }
        raise QuestionError(f"Can't filter {dimension.name} by {condition!r}. Pass {expected[dimension.type]}.")

    return Filter(dimension, to_matcher(condition).map_values(convert_value), is_verbatim)


def make_grouping(name: str, groups: list[tuple[str, Filter]], default_label: str | None) -> Dimension:
    """Create a custom dimension."""
    bases = _get_base_dimensions(groups)
    labels = [label for label, _ in groups] + ([] if default_label is None else [default_label])
    return Dimension(
        name,
        name.replace("_", " ").capitalize(),
        "Your own grouping.",
        DimensionLevel.EVENT if any(base.level is DimensionLevel.EVENT for base in bases) else DimensionLevel.VISIT,
        # Its SQL is built from `groups`. `column` only distinguishes it from other dimensions.
        column=f"(custom {name})",
        required_fields=tuple(field for base in bases for field in base.required_fields),
        tables=tuple(table for table in ALL_TABLES if all(table in base.tables for base in bases)),
        text_format=spellings.EnumFormat(tuple(labels)),
        groups=tuple(groups),
        default_label=default_label,
    )


def _get_base_dimensions(groups: Iterable[tuple[str, Filter]]) -> tuple[Dimension, ...]:
    return tuple(base for _, dimension_filter in groups for base in dimension_filter.dimension.base_dimensions)


def find_dimension(name: object, dimensions: Mapping[str, Dimension], other_names: tuple[str, ...] = ()) -> Dimension:
    """Return the dimension called `name`. The error for an unknown name may also suggest one of `other_names`."""
    if isinstance(name, str) and name in dimensions:
        return dimensions[name]
    synonym = _SYNONYMS.get(str(name))
    hint = f"Did you mean {synonym!r}?" if synonym else suggest_name(name, [*dimensions, *other_names])
    raise QuestionError(f"There is no dimension {name!r}. {hint}")


def has_event_dimension(dimensions: Iterable[Dimension]) -> bool:
    return any(base.name in ("event", "subject") for dimension in dimensions for base in dimension.base_dimensions)


def _build_name_format(patterns: Iterable[tuple[str, str]]) -> spellings.EnumFormat:
    return spellings.EnumFormat((*(name for name, _ in patterns), "Other"))


def _declare_dimension(
    name: str, label: str, description: str, *fields: str, level: DimensionLevel, **options: Any
) -> Dimension:
    """Declare a dimension that reads the column `name` and requires the log `fields`."""
    return Dimension(name, label, description, level, name, required_fields=fields, **options)


_declare_event = partial(_declare_dimension, level=DimensionLevel.EVENT)
_declare_visit = partial(_declare_dimension, level=DimensionLevel.VISIT)
_declare_client = partial(_declare_visit, tables=ALL_TABLES)
_declare_time = partial(_declare_dimension, level=DimensionLevel.TIME, tables=ALL_TABLES)

_PATH, _REFERRER, _PARAMETER = spellings.PathFormat(), spellings.ReferrerFormat(), spellings.ParameterFormat()
_SYNONYMS = {
    **dict.fromkeys(("page", "url"), "path"),
    **dict.fromkeys(("date", "daily"), "day"),
    **{"source": "channel", "campaign": "utm_campaign", "site": "host"},
}
_DIMENSIONS = (
    _declare_event(
        "path", "Page", "The decoded path. For a beacon event, its page.", tables=ALL_TABLES, text_format=_PATH
    ),
    _declare_event(
        "referrer",
        "Referrer",
        "The other site's host that sent this view.",
        "cs_referer",
        tables=ALL_TABLES,
        text_format=_REFERRER,
    ),
    _declare_event("event", "Event", "The event's name.", "cs_uri_query"),
    _declare_event(
        "subject",
        "Subject",
        "What the event was about: a product, a search term, a link.",
        "cs_uri_query",
        text_format=spellings.SubjectFormat(),
    ),
    _declare_event("status", "Status", "The response's status, for server figures.", type=int, tables=("responses",)),
    _declare_client(
        "host",
        "Host",
        "The site's host, without `www.` or a port.",
        "x_host_header",
        text_format=spellings.HostFormat(),
    ),
    _declare_client(
        "country", "Country", "The two-letter code from CloudFront.", "c_country", text_format=spellings.CountryFormat()
    ),
    _declare_client(
        "browser",
        "Browser",
        "The browser's family.",
        "cs_user_agent",
        text_format=_build_name_format(user_agents.BROWSERS),
    ),
    _declare_client(
        "os",
        "System",
        "The operating system.",
        "cs_user_agent",
        text_format=_build_name_format(user_agents.OPERATING_SYSTEMS),
    ),
    _declare_client(
        "device",
        "Device",
        "Desktop, Mobile, Tablet or Other.",
        "cs_user_agent",
        text_format=_build_name_format(user_agents.DEVICES),
    ),
    _declare_visit(
        "channel",
        "Channel",
        "The kind of site that sent the visit's first view.",
        "cs_referer",
        text_format=spellings.EnumFormat(CHANNELS),
    ),
    _declare_visit(
        "visit_referrer",
        "Visit referrer",
        "The referrer of the visit's first view.",
        "cs_referer",
        text_format=_REFERRER,
    ),
    _declare_visit(
        "utm_source",
        "Campaign source",
        "`utm_source` on the visit's first view.",
        "cs_uri_query",
        text_format=_PARAMETER,
    ),
    _declare_visit(
        "utm_medium",
        "Campaign medium",
        "`utm_medium` on the visit's first view.",
        "cs_uri_query",
        text_format=_PARAMETER,
    ),
    _declare_visit(
        "utm_campaign", "Campaign", "`utm_campaign` on the visit's first view.", "cs_uri_query", text_format=_PARAMETER
    ),
    _declare_visit("landing_page", "Landing page", "The page of the visit's first event.", "c_ip", text_format=_PATH),
    _declare_visit("exit_page", "Exit page", "The page of the visit's last view.", "c_ip", text_format=_PATH),
    _declare_visit(
        "returning_same_day",
        "Returning the same day",
        "Whether the visitor began an earlier visit to this host on the same local day.",
        "c_ip",
        type=bool,
    ),
    _declare_visit(
        "has_event", "Has a custom event", "Whether the visit holds a custom event.", "c_ip", "cs_uri_query", type=bool
    ),
    _declare_visit("visit_views", "Views in the visit", "How many views the whole visit holds.", "c_ip", type=int),
    _declare_visit("visit_events", "Events in the visit", "Its views, actions and custom events.", "c_ip", type=int),
    _declare_visit(
        "visit_length", "Visit length (s)", "Whole seconds from its first event to its last.", "c_ip", type=int
    ),
    _declare_time("hour_of_day", "Hour of day", "The local hour, 0 to 23.", type=int),
    _declare_time("weekday", "Weekday", "The local day of the week, by name.", text_format=spellings.WeekdayFormat()),
)
DIMENSIONS = {dimension.name: dimension for dimension in _DIMENSIONS}
#: Rainlytics' name for an event's path.
PAGE = replace(DIMENSIONS["path"], name="page")
