"""The goals, funnels, segments, dimensions and annotations saved in `rainlytics.toml`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter

from rainlytics_nb.config.entries import ConfigEntry, find_key_ignoring_case
from rainlytics_nb.config.file import Config, ConfigFile
from rainlytics_nb.config.serialization import parse_goal, parse_matcher, parse_matchers
from rainlytics_nb.config.settings import Settings
from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.model.dimensions import Dimension, Filter
from rainlytics_nb.model.goals import Goal, NamedGoal, resolve_goal, validate_funnel_steps
from rainlytics_nb.model.rules import RULES, Rules
from rainlytics_nb.model.scope import Scope
from rainlytics_nb.periods import Calendar, parse_instant, parse_period


@dataclass(frozen=True)
class Annotation:
    """A labelled instant or interval. `start` and `end` are epoch milliseconds, as in a `Period`."""

    label: str
    start: int
    end: int | None = None


@dataclass(frozen=True, repr=False)
class SavedDefinitions:
    """A site's definitions by name, in the file's order."""

    goals: Mapping[str, Goal] = field(default_factory=dict)
    funnels: Mapping[str, tuple[NamedGoal, ...]] = field(default_factory=dict)
    segments: Mapping[str, tuple[Filter, ...]] = field(default_factory=dict)
    dimensions: Mapping[str, Dimension] = field(default_factory=dict)
    annotations: tuple[Annotation, ...] = ()

    def __repr__(self) -> str:
        names = {**vars(self), "annotations": [annotation.label for annotation in self.annotations]}
        return "\n".join(f"{kind}: {', '.join(saved) or '(none)'}" for kind, saved in names.items())


def load_definitions(settings: Settings) -> SavedDefinitions:
    """Return the definitions in the file's current text."""
    if settings.config is None:
        return SavedDefinitions()
    return parse_definitions(settings.config, settings.config.read_text(), settings.rules, settings.calendar)


def find_definition[T](kind: str, name: object, saved: Mapping[str, T]) -> tuple[str, T]:
    """Return the saved spelling of `name`, and its definition."""
    if not isinstance(name, str) or (key := find_key_ignoring_case(saved, name)) is None:
        hint = suggest_name(name, saved) if saved else f"Save one with site.save_{kind}()."
        raise QuestionError(f"There is no saved {kind} {name!r}. {hint}")
    return key, saved[key]


@lru_cache(maxsize=32)
def parse_definitions(file: ConfigFile, text: str, rules: str, calendar: Calendar) -> SavedDefinitions:
    """Validate every site's entries, so that an error is raised whichever site is opened."""
    config = Config.parse(file.path, text)
    by_site = {site: _parse_site(config.select_site(site), RULES[rules], calendar) for site in (None, *config.sites)}
    return by_site[config.select_site(file.site).site]


def _parse_site(config: Config, rules: Rules, calendar: Calendar) -> SavedDefinitions:
    goals = {name: parse_goal(entry) for name, entry in config.get_entries("goals").items()}
    funnels = {name: _parse_funnel(entry, goals) for name, entry in config.get_entries("funnels").items()}
    scope = _parse_dimensions(config.get_entries("dimensions"), rules)
    segments = {name: _parse_segment(entry, scope, rules) for name, entry in config.get_entries("segments").items()}
    annotations = [
        _parse_annotation(item, calendar) for entry in config.get_sections("annotations") for item in entry.as_list()
    ]
    return SavedDefinitions(
        # Immutable, because every site on this file shares them.
        frozendict(goals),
        frozendict(funnels),
        frozendict(segments),
        frozendict({grouping.name: grouping for grouping in scope.groupings}),
        tuple(sorted(annotations, key=lambda annotation: annotation.start)),
    )


def get_funnel_steps(funnel: ConfigEntry) -> list[ConfigEntry]:
    """A funnel is a list of steps, or a table that has one."""
    return (
        funnel.as_table(["steps"], required=["steps"])["steps"] if isinstance(funnel.value, dict) else funnel
    ).as_list()


def _parse_funnel(entry: ConfigEntry, goals: Mapping[str, Goal]) -> tuple[NamedGoal, ...]:
    with entry.locate_errors():
        steps = [
            step.as_string() if isinstance(step.value, str) else parse_goal(step) for step in get_funnel_steps(entry)
        ]
        # A step that can never match gets a note when the funnel is used. An error here would block the whole site.
        return validate_funnel_steps([resolve_goal(step, goals, check_pattern=False) for step in steps])


def _parse_segment(entry: ConfigEntry, scope: Scope, rules: Rules) -> tuple[Filter, ...]:
    filters = []
    for name, child in entry.as_table(scope.dimensions).items():
        with child.locate_errors():
            filters += [scope.build_filter(name, matcher, rules) for matcher in parse_matchers(child)]
    return tuple(filters) or entry.fail('A segment needs a filter, such as country = "GB".')


def _parse_dimensions(entries: Mapping[str, ConfigEntry], rules: Rules) -> Scope:
    """A grouping may depend on another, in any order in the file."""
    dependencies = {
        name: [
            other
            for key in entry.as_mapping()
            if key.lower() != "other" and (other := find_key_ignoring_case(entries, key))
        ]
        for name, entry in entries.items()
        if name not in Scope().dimensions
    }
    try:
        order = list(TopologicalSorter({name: dependencies.get(name, []) for name in entries}).static_order())
    except CycleError as error:
        cycle = error.args[1]
        entries[cycle[0]].fail(f"Circular definition: {' -> '.join(cycle)}. Define it by other dimensions.")
    scope = Scope()
    for name in order:
        scope = _add_dimension(scope, name, entries[name], rules)
    return scope


def _add_dimension(scope: Scope, name: str, entry: ConfigEntry, rules: Rules) -> Scope:
    fields = entry.as_table([*scope.dimensions, "other"])
    default_label = fields.pop("other", ConfigEntry("Other", entry.path))
    groups = {
        dimension: {label: parse_matcher(child) for label, child in labels.as_mapping(case_sensitive=True).items()}
        for dimension, labels in fields.items()
    }
    with entry.locate_errors():
        return scope.add_grouping(
            name, groups, None if default_label.value is False else default_label.as_string(), rules
        )


def _parse_annotation(entry: ConfigEntry, calendar: Calendar) -> Annotation:
    fields = entry.as_table(["date", "end", "label"], required=["date", "label"])
    bounds = {}
    for key in ("date", "end"):
        if key in fields:
            if not re.search(r"\d{4}", fields[key].as_time_string()):
                fields[key].fail(
                    "The value must be a fixed date or instant, such as 2026-09-01 or 2026-09-01T14:30:00."
                )
            with fields[key].locate_errors():
                bounds[key] = parse_instant(fields[key].as_time_string(), calendar, 0)
    if "end" in fields:
        with fields["end"].locate_errors():
            bounds["end"] = parse_period(
                fields["date"].as_time_string(), fields["end"].as_time_string(), calendar, 0
            ).end
    return Annotation(fields["label"].as_string(), bounds["date"], bounds.get("end"))
