"""Conversion rates of goals, and funnels."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import NormalDist

import numpy as np
import pandas as pd

from rainlytics_nb.analysis.choices import get_visitor_predicate, mark_overlapping, run_choice_query
from rainlytics_nb.analysis.context import By, Compare, QueryContext, QuerySpec
from rainlytics_nb.analysis.notes import build_unmatched_notes
from rainlytics_nb.analysis.runner import run_query
from rainlytics_nb.analysis.validation import unpack_arguments
from rainlytics_nb.compiler.transforms.funnels import FunnelTransform, get_visit_overrun
from rainlytics_nb.compiler.transforms.goals import (
    GoalTransform,
    build_goal_filter,
    compile_goal,
    get_goal_fields,
    get_goal_table,
    select_by_choice,
)
from rainlytics_nb.config.definitions import find_definition
from rainlytics_nb.errors import QuestionError
from rainlytics_nb.model.goals import Goal, resolve_goal, validate_funnel_steps
from rainlytics_nb.model.measures import VISITORS, VISITS, Measure, Unit
from rainlytics_nb.model.notes import Note
from rainlytics_nb.results.metadata import require_metadata, update_result
from rainlytics_nb.sql.expressions import build_case

_Z_SCORE = NormalDist().inv_cdf(0.975)


def _compute_rate(values: Mapping[str, np.ndarray]) -> np.ndarray:
    return 100 * values["converted"] / values["visitors"]


def _compute_wilson_bound(sign: int, values: Mapping[str, np.ndarray]) -> np.ndarray:
    converted, visitors, rate = values["converted"], values["visitors"], _compute_rate(values)
    spread = _Z_SCORE * np.sqrt(converted * (visitors - converted) / visitors + _Z_SCORE**2 / 4)
    percent = 100 * (converted + _Z_SCORE**2 / 2 + sign * spread) / (visitors + _Z_SCORE**2)
    # Floating-point error must not leave the rate outside its own interval.
    return np.clip(percent, *((0, rate) if sign < 0 else (rate, 100)))


def _build_percent(name: str, label: str, description: str, formula: Callable[..., np.ndarray]) -> Measure:
    return Measure(name, label, description, unit=Unit.PERCENT, formula=formula)


CONVERTED = replace(VISITORS, name="converted", label="Converted", description="The visitors who also met the goal.")
RATES = (
    _build_percent("converted_percent", "Conversion rate", "The share of visitors who converted.", _compute_rate),
    _build_percent(
        "low", "Low", "The lower end of the rate's 95% Wilson interval.", partial(_compute_wilson_bound, -1)
    ),
    _build_percent(
        "high", "High", "The upper end of the rate's 95% Wilson interval.", partial(_compute_wilson_bound, 1)
    ),
)
CONVERSIONS = Measure(
    "conversions",
    "Conversions",
    "Every time the goal was met, in the visit where it was.",
    "is_goal",
    is_visit_level=True,
)
GOAL_VALUE = replace(
    CONVERSIONS,
    name="value",
    label="Value",
    description="The sum of the conversions' values.",
    function="sum",
    unit=Unit.AMOUNT,
)

_REACHED_STEP = "steps_taken > choice"
REACHED = mark_overlapping(
    replace(VISITS, description="Visits that took this step, after all those before it.", predicate=_REACHED_STEP),
    "choice = 0",
)
REACHED_PERCENT = _build_percent(
    "percent",
    "Share of the first step",
    "Those visits as a share of the visits that took the first step.",
    lambda values: 100 * values["reached"] / values["entered"],
)
DROPPED = replace(
    VISITS,
    name="dropped",
    label="Dropped",
    description="Visits that took the step before, but not this one.",
    predicate="steps_taken = choice",
    lower_is_better=True,
)
_ENTERED = replace(VISITS, name="entered", description="", predicate="TRUE", total_predicate="choice = 0")


def query_conversions(
    context: QueryContext, goal: str | Goal, by: By, compare: Compare, limit: int | None
) -> pd.DataFrame:
    name, goal = resolve_goal(goal, context.saved.goals)
    context.engine.validate_goal(goal)
    value = replace(GOAL_VALUE, argument="value", divisor=10**goal.decimals)
    spec = _build_goal_spec(context, "conversions", f"Conversions: {name}", [goal], (CONVERSIONS, value), by)
    spec = replace(spec, currency=goal.currency, target_filter=build_goal_filter(goal))
    return run_query(context, spec.with_arguments(by, compare, limit))


def query_goals(context: QueryContext, arguments: Sequence[str | Goal], by: By, compare: Compare) -> pd.DataFrame:
    saved = context.saved.goals
    named_goals = list(dict.fromkeys(resolve_goal(goal, saved) for goal in unpack_arguments(arguments) or saved))
    if not named_goals:
        raise QuestionError('No goals are saved. Name some, as in goals("signup", "/thanks/"), or use save_goal().')
    goals = [goal for _, goal in named_goals]
    # Values are scaled to the smallest currency unit among the goals, so that they are summed as whole numbers.
    decimals = max(goal.decimals for goal in goals)
    scale = select_by_choice([str(10 ** (decimals - goal.decimals)) for goal in goals])
    measures = [CONVERSIONS, replace(GOAL_VALUE, argument=f"value * {scale}", divisor=10**decimals)]
    if len(goals) > 1:
        first_match = build_case((compile_goal(goal, context.rules), str(index)) for index, goal in enumerate(goals))
        measures = [mark_overlapping(measure, f"choice = {first_match}") for measure in measures]
    spec = _build_goal_spec(context, "goals", "Goals", goals, measures, by).with_arguments(by, compare)
    spec = replace(spec, extra_columns=("currency",) if any(goal.currency for goal in goals) else ())
    frame = run_choice_query(context, spec, "goal", [name for name, _ in named_goals])
    matched = set(frame["goal"][(frame["converted"] > 0) | (frame["conversions"] > 0)])
    frame = _add_unmatched_notes(context, frame, spec, (goal for name, goal in named_goals if name not in matched))
    return _add_currencies(frame, dict(named_goals))


def _build_goal_spec(
    context: QueryContext, name: str, title: str, goals: list[Goal], occurrence_measures: Sequence[Measure], by: By
) -> QuerySpec:
    rules, is_visitor = context.rules, get_visitor_predicate(context, by)
    converted = replace(
        CONVERTED, predicate=f"{is_visitor} AND in_bucket", total_predicate=f"{is_visitor} AND in_period"
    )
    goal_predicates = tuple(compile_goal(goal, rules) for goal in goals)
    return QuerySpec(
        name,
        title,
        (converted, VISITORS, *RATES, *occurrence_measures),
        table=get_goal_table(goals, rules),
        transform=GoalTransform(goal_predicates, is_visitor, rules.goal_filter_dimensions),
        required_fields=get_goal_fields(goals),
    )


def _add_currencies(frame: pd.DataFrame, goals: Mapping[str, Goal]) -> pd.DataFrame:
    """Add each row's currency. Values in different currencies get no common symbol and no total."""
    metadata = require_metadata(frame)
    value_columns = [column.name for column in metadata.measure_columns if "value" in (column.name, column.base_name)]
    goals_with_value = frame["goal"][(frame[value_columns].fillna(0) != 0).any(axis="columns")]
    declared = {goal.currency for goal in goals.values()} - {None}
    currencies = {goals[name].currency for name in goals_with_value} or declared
    if declared:
        row_currencies = pd.array([goals[name].currency for name in frame["goal"]], dtype="str")
        frame.insert(list(frame.columns).index("value") + 1, "currency", row_currencies)
    if len(currencies) < 2:
        return update_result(frame, frame, currency=next(iter(currencies), None))
    note = Note("mixed_currencies", "The values are in different currencies, so they have no total.")
    return update_result(frame, frame, note, total={**metadata.total, **dict.fromkeys(value_columns, pd.NA)})


def query_funnel(context: QueryContext, arguments: Sequence[str | Goal], by: By, compare: Compare) -> pd.DataFrame:
    arguments, saved, title = unpack_arguments(arguments), context.saved, "Funnel"
    if len(arguments) == 1 and saved.funnels and isinstance(arguments[0], str):
        name, steps = find_definition("funnel", arguments[0], saved.funnels)
        title = f"Funnel: {name}"
    else:
        steps = validate_funnel_steps([resolve_goal(step, saved.goals) for step in arguments])
    goals = [goal for _, goal in steps]
    # In the total, `percent` is the share of visits that reached the last step.
    reached = replace(REACHED, name="reached", total_predicate=f"choice = {len(goals) - 1} AND {_REACHED_STEP}")
    step_predicates = tuple(compile_goal(goal, context.rules) for goal in goals)
    spec = QuerySpec(
        "funnel",
        title,
        (REACHED, REACHED_PERCENT, DROPPED),
        hidden_measures=(_ENTERED, reached),
        table=get_goal_table(goals, context.rules),
        transform=FunnelTransform(step_predicates, get_visit_overrun(context.build_timeline(compare))),
        requires_all_measures=True,
        required_fields=get_goal_fields(goals),
    )
    frame = run_choice_query(context, spec.with_arguments(by, compare), "step", [name for name, _ in steps])
    matched = set(frame["step"][frame["visits"] > 0])
    # Without another billed query, only a first step with no visits is known to match nothing.
    candidates = steps[:1] if context.capabilities.is_metered else steps
    return _add_unmatched_notes(context, frame, spec, (goal for name, goal in candidates if name not in matched))


def _add_unmatched_notes(
    context: QueryContext, frame: pd.DataFrame, spec: QuerySpec, goals: Iterable[Goal]
) -> pd.DataFrame:
    """Add a note, with similar values, for each of `goals` whose event or page does not occur in the period."""
    metadata, filters = require_metadata(frame), tuple(dict.fromkeys(map(build_goal_filter, goals)))
    if not filters or pd.isna(metadata.total[metadata.measure_columns[0].name]):
        return frame
    selection = replace(context.build_selection(spec.table, context.build_timeline()), filters=filters)
    return update_result(frame, frame, *build_unmatched_notes(context, selection))
