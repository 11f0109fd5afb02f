"""Converts goals and matchers to and from their form in `rainlytics.toml`."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from rainlytics_nb.config.entries import ConfigEntry
from rainlytics_nb.model.filters import Matcher, at_least, at_most, contains, is_not, starts_with, to_matcher
from rainlytics_nb.model.goals import Goal, to_goal

_TEXT_OPERATORS = {"starts_with": starts_with, "contains": contains}
_NUMBER_OPERATORS = {"at_least": at_least, "at_most": at_most}
_OPERATORS = (*_TEXT_OPERATORS, *_NUMBER_OPERATORS, "is_not", "missing", "all")


def parse_goal(entry: ConfigEntry) -> Goal:
    with entry.locate_errors():
        if isinstance(entry.value, str):
            return to_goal(entry.as_string())
        table = entry.as_table([field.name for field in fields(Goal)])
        arguments = {key: child.value for key, child in table.items()}
        if "statuses" in table:
            arguments["statuses"] = [item.value for item in table["statuses"].as_list()]
        return Goal(**arguments)


def serialize_goal(goal: Goal) -> dict[str, Any]:
    return {key: list(value) if isinstance(value, tuple) else value for key, value in asdict(goal).items() if value}


def parse_matchers(entry: ConfigEntry) -> list[Matcher]:
    """Return matchers that must all match: one for each operator if `entry` is a table, and otherwise just one."""
    if isinstance(entry.value, list):
        matchers = map(parse_matcher, entry.as_list())
        return [to_matcher([matcher.values if matcher.operator == "is" else matcher for matcher in matchers])]
    if not isinstance(entry.value, dict):
        return [to_matcher(entry.value)]
    table = entry.as_table(_OPERATORS) or entry.fail(
        'It is empty. Use a value, or {starts_with = "/docs/"} or similar.'
    )
    return [matcher for operator, operand in table.items() for matcher in _parse_operator(operator, operand)]


def parse_matcher(entry: ConfigEntry) -> Matcher:
    matchers = parse_matchers(entry)
    # There is no "and" operator, so apply De Morgan's law.
    return matchers[0] if len(matchers) == 1 else is_not([is_not(matcher) for matcher in matchers])


def _parse_operator(operator: str, operand: ConfigEntry) -> list[Matcher]:
    with operand.locate_errors():
        if operator in _TEXT_OPERATORS:
            return [_TEXT_OPERATORS[operator](*(item.value for item in operand.as_list()))]
        if operator in _NUMBER_OPERATORS:
            return [_NUMBER_OPERATORS[operator](operand.as_number())]
        if operator == "missing":
            return [to_matcher(None) if operand.as_boolean() else is_not(None)]
        if operator == "all":
            return [parse_matcher(item) for item in operand.as_list()]
        return [is_not(parse_matcher(operand))]


def serialize_matchers(matchers: Sequence[Matcher]) -> Any:
    return serialize_matcher(matchers[0]) if len(matchers) == 1 else {"all": list(map(serialize_matcher, matchers))}


def serialize_matcher(matcher: Matcher) -> Any:
    if matcher.operator == "not":
        return {"is_not": serialize_matcher(matcher.values[0])}
    if matcher.operator == "any":
        return list(map(serialize_matcher, matcher.values))
    values = [{"missing": True} if value is None else value for value in matcher.values]  # TOML has no null.
    operand = values[0] if len(values) == 1 else values
    return operand if matcher.operator == "is" else {matcher.operator: operand}
