"""The argument parser, and the syntax of periods, lists and `--where` filters."""

import argparse
import re
from collections.abc import Callable, Iterable
from inspect import cleandoc
from typing import Any, NoReturn

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.model.dimensions import DIMENSIONS
from rainlytics_nb.model.filters import at_least, at_most, contains, is_not, starts_with
from rainlytics_nb.results.format import MISSING_LABEL


class Parser(argparse.ArgumentParser):
    """Raises `QuestionError` for invalid arguments, instead of exiting."""

    def __init__(self, command: str, usage: str, description: str, epilog: str) -> None:
        super().__init__(
            f"rainlytics-nb {command}".strip(),
            f"%(prog)s {usage}",
            cleandoc(description),
            epilog,
            formatter_class=argparse.RawDescriptionHelpFormatter,
            # An abbreviated option in a crontab would break when a similar option is added.
            allow_abbrev=False,
        )

    def error(self, message: str) -> NoReturn:
        raise QuestionError(f"{message[0].upper()}{message[1:].rstrip('.')}. See `{self.prog} --help`.")

    def parse_arguments(self, argv: list[str]) -> argparse.Namespace:
        """Options may appear anywhere among the positional arguments."""
        args, unknown = self.parse_known_intermixed_args(argv)
        if unknown and unknown[0].startswith("-"):
            option = unknown[0].partition("=")[0]
            options = [name for name in self._option_string_actions if name.startswith("--")]
            raise QuestionError(f"There is no option {option}. {suggest_name(option, options)}")
        if unknown:
            self.error(f"unexpected argument {unknown[0]!r}")
        return args

    def add_compare_options(self, help_text: str) -> None:
        self.add_argument("--compare", nargs="?", const=True, type=parse_comparison, metavar="PERIOD", help=help_text)
        self.add_argument(
            "--no-compare", dest="compare", action="store_const", const=False, help="compare with nothing"
        )


def parse_period_range(text: str) -> tuple[str, ...]:
    """Return the arguments of `during`."""
    return tuple(text.split("..", 1))


def parse_comparison(text: str) -> str | tuple[str, ...]:
    return parse_period_range(text) if ".." in text else text


def parse_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def get_set_options(args: argparse.Namespace, *keywords: str) -> dict[str, Any]:
    """Return the options that were set, so that the others keep the library's defaults."""
    return {keyword: value for keyword in keywords if (value := getattr(args, keyword, None)) is not None}


_FILTER = re.compile(r"(?P<name>[^=:!<>]+)(?::(?P<operator>[^=]*)|(?P<sign>[!<>]))?=(?P<value>.*)", re.DOTALL)
_SIGNS = {"!": "not", ">": "at-least", "<": "at-most", None: "is"}
_OPERATORS: dict[str, Callable[..., object]] = {
    "is": lambda *values: list(values) if values[1:] else values[0],
    "starts-with": starts_with,
    "contains": contains,
    "at-least": at_least,
    "at-most": at_most,
}
_NEGATIONS = {"not" if operator == "is" else f"not-{operator}": operator for operator in _OPERATORS}
_FLAGS = ("include_bots", "rendered_only")
_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}


def parse_filters(texts: Iterable[str]) -> list[dict[str, Any]]:
    """Return the keywords of one `where()` call per filter. Repeats of a dimension and operator are alternatives."""
    groups: dict[tuple[str, str], list[object]] = {}
    for name, operator, value in map(_split_filter, texts):
        groups.setdefault((name, operator), []).append(value)
    return [
        {name: matcher}
        for (name, operator), values in groups.items()
        for matcher in _build_matchers(name, operator, values)
    ]


def _split_filter(text: str) -> tuple[str, str, object]:
    match = _FILTER.fullmatch(text)
    if not match:
        raise QuestionError(
            f"Invalid filter {text!r}. Write it as country=GB, country:not=GB, path:starts-with=/docs/, "
            "path:contains=rain, visit_views:at-least=3 or visit_views:at-most=3."
        )
    name, value = match["name"].strip(), match["value"]
    # The user's own dimensions may have hyphens in their names.
    name = built_in if (built_in := name.replace("-", "_")) in (*DIMENSIONS, *_FLAGS) else name
    operator = (match["operator"] or _SIGNS[match["sign"]]).replace("_", "-")
    if operator not in (operators := [*_OPERATORS, *_NEGATIONS]):
        raise QuestionError(f"The filter {text!r} has an unknown operator. {suggest_name(operator, operators)}")
    if not value:
        # An unset shell variable would otherwise give a plausible but wrong result.
        raise QuestionError(f"The filter {text!r} has no value. For rows that have none, write '{name}=(none)'.")
    if name in _FLAGS or (name in DIMENSIONS and DIMENSIONS[name].type is bool):
        return name, operator, _BOOLEANS.get(value.lower(), value)
    return name, operator, None if value == MISSING_LABEL and operator in ("is", "not") else value


def _build_matchers(name: str, operator: str, values: list[Any]) -> list[object]:
    if name in ("segment", *_FLAGS):
        if operator != "is":
            raise QuestionError(f"{name} takes no operator. Write {name}={'NAME' if name == 'segment' else 'true'}.")
        return values
    build_matcher = _OPERATORS[_NEGATIONS.get(operator, operator)]
    matchers = list(map(build_matcher, values)) if build_matcher in (at_least, at_most) else [build_matcher(*values)]
    return [is_not(matcher) if operator in _NEGATIONS else matcher for matcher in matchers]
