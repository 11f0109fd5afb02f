"""Converts the paths, hosts and patterns that a user types to the forms that are stored for the logs."""

import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote

from rainlytics_nb.errors import QuestionError
from rainlytics_nb.text import unescape_control_characters

# A scheme is required, because `//admin/login` and `index.php/admin` are not URLs.
_URL = re.compile(r"(?i)[a-z][a-z0-9+.-]*://(?P<authority>[^/?#]*)(?P<path>[^?#]*).*", re.DOTALL)
_HOST = re.compile(r"(?s)(?:(?:[a-z][a-z0-9+.-]*:)?//)?(?:[^/?#]*@)?([^/?#]*?)\.?(?::[0-9]*)?(?:[/?#].*)?")
_HOST_PATTERN = re.compile(r"(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\]")
_INVALID_ESCAPE = re.compile(r"%(?![0-9a-fA-F]{2})")


def normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def decode_text(text: str) -> str:
    """Percent-decode `text` to NFC. As in the logs, text with an invalid escape is not decoded."""
    try:
        return normalize_text(text if _INVALID_ESCAPE.search(text) else unquote(text, errors="strict"))
    except UnicodeDecodeError:
        return normalize_text(text)


def is_url(text: str) -> bool:
    return bool(_URL.fullmatch(text.strip()))


def extract_path(text: str) -> str:
    """Return the path of a whole URL, and any other `text` unchanged: a stored path can contain `?` and `#`."""
    return url["path"] or "/" if (url := _URL.fullmatch(text.strip())) else text


def list_path_spellings(path: str) -> tuple[str, ...]:
    """Return the stored paths that `path` can mean.

    `/a%20b` from an address bar is stored as `/a b`. Copied from a result, it is a path with a literal `%`, or
    with an escaped control character.
    """
    return tuple(dict.fromkeys([decode_text(path), path, unescape_control_characters(path)]))


def extract_host(text: str) -> str:
    """Return the host of a URL or host name as browsers send it: in lower case and Punycode, without a port."""
    folded = unicodedata.normalize("NFKC", decode_text(text.strip())).lower().replace("\u3002", ".")
    match = _HOST.fullmatch(folded)
    assert match
    # Python's "idna" codec is IDNA 2003, which turns faß.de into another domain, fass.de.
    labels = (label if label.isascii() else f"xn--{label.encode('punycode').decode()}" for label in match[1].split("."))
    return ".".join(labels)


def normalize_host(text: str) -> str:
    """Return the host as the `host` dimension has it, without a leading `www.`."""
    return re.sub(r"\A(?:www\.)+", "", extract_host(text))


def is_host_match(host: str, patterns: Iterable[str]) -> bool:
    """Test a normalized `host` as `sql.expressions.matches_host` does."""
    return any(
        host == pattern or (pattern.startswith("*.") and f".{host}".endswith(pattern[1:])) for pattern in patterns
    )


def check_path_pattern(pattern: str) -> None:
    """Raise `QuestionError` if `pattern` uses a syntax that no path matches."""
    if suffix := re.search(r"\?[^/]*[=*]|(?<=/)#", pattern):
        raise QuestionError(
            f"The pattern {pattern!r} can never match: a path has no query string or fragment. "
            f"Use {pattern[: suffix.start()]!r}, or %3F and %23 for a literal ? and #."
        )
    if "**" in pattern.rstrip("*"):
        raise QuestionError(
            f"The pattern {pattern!r} has '**', which is not supported. Use '*' for each segment, or at the end for "
            "any number of them."
        )
    if re.search(r"\[\^|\\[.dw]|\.[*+]\$\Z", pattern):
        raise QuestionError(
            f"The pattern {pattern!r} can never match: it is not read as a regular expression. Use '*' for one "
            "segment, or at the end for anything."
        )


def check_host_pattern(text: str) -> None:
    """Raise `QuestionError` unless `text` is one host, or `*.` and a domain."""
    if not _HOST_PATTERN.fullmatch(normalize_host(text)):
        raise QuestionError(
            f"The pattern {text!r} can never match a host. Write one host, such as 'example.com', or "
            "'*.example.com' for a domain and its subdomains."
        )
