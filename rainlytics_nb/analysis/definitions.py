"""Saves goals, funnels, segments and dimensions to rainlytics.toml, and removes them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rainlytics_nb.analysis.context import QueryContext
from rainlytics_nb.analysis.validation import unpack_arguments
from rainlytics_nb.config import Config, ConfigFile, find_key_ignoring_case
from rainlytics_nb.config.definitions import find_definition, get_funnel_steps, parse_definitions
from rainlytics_nb.config.entries import ConfigError
from rainlytics_nb.config.serialization import serialize_goal, serialize_matcher, serialize_matchers
from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.model.dimensions import Filter
from rainlytics_nb.model.goals import Goal, resolve_goal, validate_funnel_steps
from rainlytics_nb.urls import extract_path
lazy from rainlytics_nb.config.editor import set_entry, update_file

_KINDS = ("goal", "funnel", "segment", "dimension")


def save_goal(context: QueryContext, name: str, goal: str | Goal, all_sites: bool) -> None:
    if str(name).startswith("/"):
        raise QuestionError(
            f'name={name!r} would be read as a path. The name comes first: save_goal("sale", {name!r}).'
        )
    _write_definition(context, "goal", name, serialize_goal(resolve_goal(goal, {}).goal), all_sites)


def save_funnel(context: QueryContext, name: str, arguments: Sequence[str | Goal], all_sites: bool) -> None:
    steps = unpack_arguments(arguments)
    validate_funnel_steps([resolve_goal(step, {}) for step in steps])
    serialized = [extract_path(step) if isinstance(step, str) else serialize_goal(step) for step in steps]
    _write_definition(context, "funnel", name, {"steps": serialized}, all_sites)


def save_segment(context: QueryContext, name: str, arguments: Mapping[str, object], all_sites: bool) -> None:
    scope = context.scope
    if scope.include_bots or scope.rendered_only or {"include_bots", "rendered_only"} & set(arguments):
        raise QuestionError(
            "A segment holds only filters, and include_bots and rendered_only change who is counted at all. "
            "Save it without them, and pass them with it: where(segment=..., rendered_only=True)."
        )
    filters = [*scope.filters, *(context.build_filter(key, value) for key, value in arguments.items())]
    if not filters:
        raise QuestionError('A segment needs a filter, as in site.save_segment("uk", country="GB").')
    _check_dimensions_are_saved(context, filters)
    matchers = defaultdict(list)
    for segment_filter in dict.fromkeys(filters):
        matchers[segment_filter.dimension.name].append(segment_filter.matcher)
    serialized = {key: serialize_matchers(values) for key, values in matchers.items()}
    _write_definition(context, "segment", name, serialized, all_sites)


def save_dimension(context: QueryContext, name: str, all_sites: bool) -> None:
    custom = {key: dimension for key, dimension in context.scope.dimensions.items() if dimension.groups}
    if name not in custom:
        hint = suggest_name(name, custom) if custom else "Save it from the site that with_dimension() returned."
        raise QuestionError(f"This site has no custom dimension called {name!r}. {hint}")
    dimension = custom[name]
    _check_dimensions_are_saved(context, (group_filter for _, group_filter in dimension.groups))
    serialized: dict[str, Any] = {"other": False if dimension.default_label is None else dimension.default_label}
    for label, group_filter in dimension.groups:
        table = serialized.setdefault(group_filter.dimension.name, {})
        table[label] = serialize_matcher(group_filter.matcher)
    _write_definition(context, "dimension", name, serialized, all_sites)


def remove_definition(context: QueryContext, kind: str, name: str, all_sites: bool) -> None:
    if kind not in _KINDS:
        raise QuestionError(f"kind={kind!r} is not a kind of saved definition. {suggest_name(kind, _KINDS)}")
    _write_definition(context, kind, name, None, all_sites)


def _check_dimensions_are_saved(context: QueryContext, filters: Iterable[Filter]) -> None:
    for dimension in (dimension_filter.dimension for dimension_filter in filters):
        if dimension.groups and context.saved.dimensions.get(dimension.name) != dimension:
            raise QuestionError(
                f"This definition uses the dimension {dimension.name!r}, which is not saved in its current form. "
                f"Call save_dimension({dimension.name!r}) first."
            )


def _write_definition(
    context: QueryContext, kind: str, name: str, value: Mapping[str, Any] | None, all_sites: bool
) -> None:
    """Set the definition to `value`, or remove it if `value` is None. The file is written only if it stays valid."""
    settings = context.settings
    if (file := settings.config) is None:
        raise QuestionError("This site was opened with config=False, so it has no file. Open it without config=False.")
    if not isinstance(name, str) or not name.strip():
        raise QuestionError(f"The first argument is the {kind}'s name, which must be text, not {name!r}.")
    site_name = None if all_sites else file.site

    def edit_text(text: str) -> str:
        config = Config.parse(file.path, text).select_site(file.site)
        if value is None:
            _check_removal(config, kind, name, site_name)
        else:
            parse_definitions(file, text, settings.rules, settings.calendar)
        edited = set_entry(text, [*(["sites", site_name] if site_name else []), f"{kind}s", name], value)
        try:
            parse_definitions(ConfigFile(file.path), edited, settings.rules, settings.calendar)
        except ConfigError as error:
            raise ConfigError(f"Nothing was changed, because the file would become invalid. {error}") from None
        return edited

    update_file(file, edit_text)


def _check_removal(config: Config, kind: str, name: str, site_name: str | None) -> None:
    find_definition(kind, name, config.get_entries(f"{kind}s"))
    is_shared = find_key_ignoring_case(config.select_site(None).get_entries(f"{kind}s"), name)
    section = (config.sites[config.site] if site_name and config.site else config.top).sections.get(f"{kind}s")
    if section is None or not find_key_ignoring_case(section.as_mapping(), name):
        owner, action = ("all sites", "Pass") if site_name else ("this site alone", "Omit")
        raise QuestionError(f"The {kind} {name!r} is saved for {owner}. {action} all_sites=True to remove it.")
    if kind != "goal" or (site_name and is_shared):
        return
    # A funnel step that names the removed goal would silently become an event of that name.
    for affected_site in [site_name] if site_name else [None, *config.sites]:
        for funnel, entry in config.select_site(affected_site).get_entries("funnels").items():
            step_names = (step.value for step in get_funnel_steps(entry) if isinstance(step.value, str))
            if find_key_ignoring_case(step_names, name):
                raise QuestionError(f"The funnel {funnel!r} has {name!r} as a step. Change or remove the funnel first.")
