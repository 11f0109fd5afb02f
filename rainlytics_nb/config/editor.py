"""Edit one entry of `rainlytics.toml`, and preserve the rest of the file."""

import os
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

from filelock import FileLock
lazy import tomlkit
lazy from tomlkit.exceptions import TOMLKitError
lazy from tomlkit.items import InlineTable, Table

from rainlytics_nb.config.entries import ConfigError, find_key_ignoring_case
from rainlytics_nb.config.file import ConfigFile
from rainlytics_nb.files import write_durably

LOCK_TIMEOUT_SECONDS = 30


def update_file(file: ConfigFile, edit: Callable[[str], str]) -> None:
    """Replace the file's text with `edit(text)`, under a lock that other processes wait for."""
    path = file.path.resolve()
    if path.exists() and not os.access(path, os.W_OK):
        raise ConfigError(f"Cannot save to {path}: the file is read-only. Nothing was changed.")
    try:
        with FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_TIMEOUT_SECONDS):
            write_durably(path, edit(file.read_text()))
    except OSError as error:
        raise ConfigError(f"Cannot save to {path}: {error.strerror or error}. Nothing was changed.") from None


def set_entry(text: str, keys: Sequence[str], value: Mapping[str, Any] | None) -> str:
    """Return `text` with the table at `keys` set to `value`, or removed if `value` is None."""
    bom, body = ("\ufeff", text[1:]) if text.startswith("\ufeff") else ("", text)
    newline = "\r\n" if 0 < body.count("\n") == body.count("\r\n") else "\n"
    body = body.replace(newline, "\n")
    body += "\n" if body and not body.endswith("\n") else ""
    expected = tomllib.loads(body)
    _assign_entry(expected, keys, value, inline=False)
    # Among dotted keys, a new header would capture the lines after it, so there the table must be inline.
    for inline in (False, True):
        with suppress(TOMLKitError, tomllib.TOMLDecodeError):
            document = tomlkit.parse(body)
            _assign_entry(document, keys, value, inline)
            edited = _restore_header_comments(body, document.as_string())
            if _drop_empty_tables(tomllib.loads(edited)) == _drop_empty_tables(expected):
                return bom + edited.replace("\n", newline)
    raise ConfigError(
        f"Cannot edit {'.'.join(keys)} without changing other entries. Nothing was changed. "
        f"Edit it by hand, or move the entries of {keys[-2]} under the header [{'.'.join(keys[:-1])}]."
    )


def _assign_entry(table: Any, keys: Sequence[str], value: Mapping[str, Any] | None, inline: bool) -> None:
    key = find_key_ignoring_case(table, keys[0]) or keys[0]
    if keys[1:] and key in table:
        _assign_entry(table[key], keys[1:], value, inline)
    elif value is None:
        del table[key]
    elif isinstance(table.get(key), Table):
        _update_table(table[key], value)
    else:
        is_document = type(table) is not dict
        inline = is_document and (inline or key in table or isinstance(table, InlineTable))
        if is_document and not inline:
            value = {name: _to_inline(child) for name, child in value.items()}
        for child_key in reversed(keys[1:]):
            value = {child_key: value}
        table[key] = _to_inline(value) if inline else value


def _to_inline(value: Any) -> Any:
    """tomlkit would move a nested table after its scalar siblings, and the order of a grouping's labels matters."""
    parent = tomlkit.inline_table()
    parent["value"] = value
    return parent["value"]


def _update_table(table: Table, value: Mapping[str, Any]) -> None:
    """Keys that stay in the same order keep their lines, and so their comments."""
    kept_keys = [key for key in table if key in value]
    kept_keys = kept_keys[: _count_common_prefix(kept_keys, value)]
    for key in [key for key in table if key not in kept_keys]:
        del table[key]
    for key, child in value.items():
        if isinstance(table.get(key), Table) and isinstance(child, Mapping):
            _update_table(table[key], child)
        elif repr(table.unwrap().get(key)) != repr(child):  # repr, because 1 == True and dicts ignore order.
            table[key] = _to_inline(child)


def _restore_header_comments(before: str, after: str) -> str:
    """tomlkit attaches a comment above a header to the previous table, so an edit would delete or displace it."""
    old, new = before.split("\n"), after.split("\n")
    prefix_length = _count_common_prefix(old[:-1], new[:-1])
    suffix_length = _count_common_prefix(reversed(old[prefix_length:]), reversed(new[prefix_length:]))
    head, tail = old[:prefix_length], old[len(old) - suffix_length :]
    removed, added = old[prefix_length : len(old) - suffix_length], new[prefix_length : len(new) - suffix_length]
    if deleted_comments := [line for line in removed if _is_comment(line) and line not in added]:
        added += [""] * bool(added and added[-1].strip()) + deleted_comments
    elif not removed and any(tail) and (comment_count := len(list(takewhile(_is_comment, reversed(head))))):
        head, tail = head[:-comment_count], ["", *head[-comment_count:], *tail]
        added = "\n".join(added).strip("\n").split("\n")
        if not added[0].startswith("["):
            head = "\n".join(head).rstrip("\n").split("\n")
    return "\n".join([*head, *added, *tail])


def _count_common_prefix(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second, strict=False)))


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _drop_empty_tables(value: Any) -> Any:
    """Removing a section's last entry may or may not leave its header."""
    if not isinstance(value, dict):
        return value
    return {key: pruned for key, child in value.items() if (pruned := _drop_empty_tables(child)) != {}}
