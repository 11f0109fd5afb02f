"""TOML values with their location, so that every error names the file and the key."""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import Any, NoReturn

from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.urls import normalize_text

_TYPE_NAMES = {bool: "true or false", int: "a number", float: "a number", str: "text", list: "a list", dict: "a table"}


class ConfigError(QuestionError):
    """An entry of `rainlytics.toml` is invalid. The message gives its key."""


def find_key_ignoring_case(names: Iterable[str], name: object) -> str | None:
    """Return the item of `names` that equals `name` in any letter case and Unicode normalization form."""
    key = normalize_text(str(name)).lower()
    return next((known for known in names if normalize_text(known).lower() == key), None)


@dataclass(frozen=True)
class ConfigEntry:
    """A raw TOML value. Each `as_` method converts it or raises `ConfigError`, without quoting a possible secret."""

    value: Any
    path: Path
    key: str = ""

    def fail(self, message: str) -> NoReturn:
        raise ConfigError(f"{self.path}{', ' if self.key else ''}{self.key}: {message}") from None

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        """Prefix any `QuestionError` from the block with the file and the key."""
        try:
            yield
        except ConfigError:
            raise
        except QuestionError as error:
            self.fail(str(error))

    def as_mapping(self, *, case_sensitive: bool = False) -> dict[str, ConfigEntry]:
        """Return a table whose keys are user-defined names. Keys that differ only in case are duplicates by default."""
        entries = {name: self._get_child(name) for name in self._require_type("a table", dict)}
        seen: dict[str, str] = {}
        for name, entry in entries.items():
            if (first := seen.setdefault(name.lower(), name)) != name and not case_sensitive:
                entry.fail(f"Duplicate of {first!r}: keys are not case-sensitive. Remove one.")
        return entries

    def as_table(self, known: Collection[str], required: Iterable[str] = ()) -> dict[str, ConfigEntry]:
        """Return a table whose keys are in `known`, matched in any letter case."""
        entries = {}
        for name, entry in self.as_mapping().items():
            if (key := find_key_ignoring_case(known, name)) is None:
                entry.fail(f"Unknown key {name!r}. {suggest_name(name, known)}")
            entries[key] = entry
        for key in required:
            if key not in entries:
                self.fail(f"The key {key!r} is missing. Add it.")
        return entries

    def as_list(self) -> list[ConfigEntry]:
        """Return a list's items, numbered from 1 in errors. A scalar is a list of one."""
        if not isinstance(self.value, list):
            return [self]
        return [ConfigEntry(item, self.path, f"{self.key}[{number}]") for number, item in enumerate(self.value, 1)]

    def as_string(self) -> str:
        return (
            self._require_type("text in quotes", str) if self.value != "" else self.fail("The value must not be empty.")
        )

    def as_number(self) -> float:
        number = self._require_type("a number", int, float)
        return number if math.isfinite(number) else self.fail("The value must be a finite number.")

    def as_boolean(self) -> bool:
        return self._require_type("true or false, without quotes", bool)

    def as_choice(self, choices: Collection[str]) -> str:
        """Return the item of `choices` that the value matches in any letter case."""
        choice = self.as_string().strip()
        return find_key_ignoring_case(choices, choice) or self.fail(
            f"{choice!r} is unknown. {suggest_name(choice, choices)}"
        )

    def as_path(self) -> Path:
        """Return a path, relative to the file's directory."""
        return self.path.parent / Path(self.as_string()).expanduser()

    def as_time_string(self) -> str:
        """Return a date or time as a string, whether or not it was quoted."""
        return (
            self.value.isoformat() if isinstance(self.value, date) else self._require_type("a date or an instant", str)
        )

    def as_secret_reference(self) -> str:
        """Return a reference to a secret: "env:NAME" or "ssm:/name"."""
        if not re.fullmatch(r"ssm:/\S+|env:\w+", self.as_string()):
            self.fail(
                'This file is committed, so it must not contain a secret. Use "env:NAME" for an environment '
                'variable, or "ssm:/name" for a parameter in AWS.'
            )
        return self.as_string()

    def _get_child(self, name: str) -> ConfigEntry:
        key = name if re.fullmatch(r"[\w-]+", name) else json.dumps(name, ensure_ascii=False)
        return replace(self, value=self.value[name], key=f"{self.key}.{key}" if self.key else key)

    def _require_type(self, expected: str, *types: type) -> Any:
        if type(self.value) not in types:
            self.fail(f"The value must be {expected}, not {_TYPE_NAMES.get(type(self.value), 'a date or time')}.")
        return self.value
