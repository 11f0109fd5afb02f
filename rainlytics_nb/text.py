"""Escaping of the control characters in text from logs, which a terminal would interpret."""

import re

#: C0 and C1 controls other than tabs and line breaks, and bidirectional overrides.
CONTROL_CHARACTERS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")
_ESCAPE_SEQUENCE = re.compile(r"\\(?:r|x[0-9a-f]{2}|u[0-9a-f]{4})")


def escape_control_characters(text: str, pattern: re.Pattern[str] = CONTROL_CHARACTERS) -> str:
    r"""Replace each match of `pattern` with its Python escape sequence, such as `\x1b`."""
    return pattern.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def unescape_control_characters(text: str) -> str:
    """Reverse `escape_control_characters`. Other escape sequences are unchanged."""

    def unescape_match(match: re.Match[str]) -> str:
        character = match[0].encode().decode("unicode_escape")
        return character if CONTROL_CHARACTERS.match(character) else match[0]

    return _ESCAPE_SEQUENCE.sub(unescape_match, text)
