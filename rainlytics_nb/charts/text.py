"""Measures, truncates and wraps text by its width in pixels."""

from collections.abc import Iterable
from itertools import accumulate, takewhile
from unicodedata import combining, east_asian_width


def estimate_text_width(text: str, font_size: int = 12) -> float:
    """Estimate the width of `text` in pixels, without font metrics."""
    return font_size * sum(map(_get_em_width, text))


def truncate_text(text: str, width: float, font_size: int = 12) -> str:
    """Shorten `text` to `width` pixels by removing its middle, because similar paths usually differ at their ends."""
    if _count_fitting(text, width, font_size) == len(text):
        return text
    head_length = _count_fitting(text, 0.55 * width, font_size)
    tail_length = _count_fitting(reversed(text), 0.45 * width - font_size, font_size)
    return f"{text[:head_length]}…{text[len(text) - tail_length :]}"


def wrap_text(text: str, width: float, font_size: int = 12) -> list[str]:
    lines = []
    while (end := max(_count_fitting(text, width, font_size), 1)) < len(text):
        space_index = text.rfind(" ", 0, end + 1)
        end = space_index if space_index > 0 else end
        lines.append(text[:end])
        text = text[end:].lstrip()
    return [*lines, text]


def _count_fitting(characters: Iterable[str], width: float, font_size: int) -> int:
    """Count the leading `characters` that fit in `width` pixels."""
    return sum(1 for _ in takewhile(lambda ems: ems * font_size <= width, accumulate(map(_get_em_width, characters))))


def _get_em_width(character: str) -> float:
    if character in " ./:,·-'ijltfrI":
        return 0.31
    if character in "mwMW%@…" or east_asian_width(character) in "WF":
        return 1
    return 0 if combining(character) else 0.72 if character.isupper() else 0.57
