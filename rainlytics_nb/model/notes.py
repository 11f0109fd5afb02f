"""Warnings that accompany a result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rainlytics_nb.text import escape_control_characters


@dataclass(frozen=True)
class Note:
    """Outputs identify a note by `code`. `hint` is advice for a Python user, which they may reword from `values`."""

    code: str
    message: str
    hint: str = ""
    values: Mapping[str, Any] = field(default=frozendict(), compare=False)

    def __post_init__(self) -> None:
        # Either text can quote the logs, and is printed to terminals.
        for name in ("message", "hint"):
            object.__setattr__(self, name, escape_control_characters(getattr(self, name)))

    def __str__(self) -> str:
        return f"{self.message} {self.hint}" if self.hint else self.message
