"""The scrubbing stage. Every stored text that a client controls passes through it, and it occurs once in a query.

The masks are applied to a *probe*: a copy of the text with every escape decoded. If none of them changes the probe, the
original text is stored, so decoding too much never alters a harmless value.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby

from rainlytics_nb.compiler.masks import HIDDEN, MARKERS, URL_SPACE, Mask, TextKind, build_masks
from rainlytics_nb.model.rules import Rules
from rainlytics_nb.sql import Dialect, is_in, quote_literal
from rainlytics_nb.sql.builder import ColumnMap, MapStep
from rainlytics_nb.sql.expressions import build_and, build_case, build_if

# \x40, \u0040, %u0040, &#x40; and %2540 all become %40.
_ESCAPE = r"(?:\\x|[\\%]u00|%(?:25)+)([0-9A-Fa-f]{2})|&#x([0-9A-Fa-f]{2});"
_NAMED_ESCAPES = ((r"""\\([/"'])|(&)amp;""", r"\1\2"), ("&quot;", '"'), ("&#0?64;|&commat;", "@"))
# Full-width forms, as East Asian keyboards type them, and the spaces and dashes of word processors.
_LOOKALIKES = {
    **{chr(ord(character) + 0xFEE0): character for character in "0123456789@.-+"},
    **dict.fromkeys("\u00a0\u202f\u3000", " "),
    **dict.fromkeys("\u2010\u2011\u2013\u2212", "-"),
}
_REMOVED = f"\u00ad\u200b\u200e\u200f\u202a\u202c\u202d\u2060\ufeff{MARKERS}"  # Invisible characters.
_TRANSLATED = "".join(_LOOKALIKES) + _REMOVED
# The second pass decodes escapes whose own digits were escaped, such as %25%34%30.
_DECODE_PASSES = 2


def build_scrub_stage(
    dialect: Dialect, rules: Rules, ignore_paths: Sequence[str], salt: str, columns: Mapping[str, TextKind]
) -> ColumnMap:
    """Compute each of `columns` from the column of the same name with the prefix `raw_`."""
    masks = build_masks(ignore_paths)

    def select_candidate(text: str, kind: str) -> str:
        """Select NULL, which costs the later steps nothing, for text that no decoding or mask can change."""
        triggers = (mask.trigger for mask in masks if mask.kinds != ("term",))
        pattern = "|".join(dict.fromkeys([rf"[%&\\{_TRANSLATED}]", *triggers]))
        has_trigger = dialect.matches(dialect.normalize_unicode(text), pattern)
        return build_if(f"{kind} = 'term' OR {has_trigger}", text)

    def label_term(masked: str, kind: str) -> str:
        restored = dialect.replaced(masked, URL_SPACE, " ")
        return build_case([(f"{masked} IS NOT NULL AND {kind} = 'term'", quote_literal(HIDDEN))], restored)

    def select_stored_text(masked: str, text: str) -> str:
        return rules.build_stored_text(dialect, text, masked, build_text_digest(dialect, salt, text))

    steps = [
        MapStep("candidate", "text", "kind", select_candidate),
        MapStep("decoded", "candidate", "kind", lambda text, _: _decode_escapes(dialect, text)),
        MapStep("probe", "decoded", "kind", partial(_protect_url_spaces, dialect)),
    ]
    # Consecutive masks with the same condition nest in one expression.
    for index, (_, group) in enumerate(groupby(masks, lambda mask: (mask.kinds, mask.predicate))):
        steps.append(MapStep(f"masked_{index}", steps[-1].name, "kind", partial(_apply_masks, dialect, list(group))))
    steps += [
        MapStep("changed", steps[-1].name, "probe", lambda masked, probe: f"nullif({masked}, {probe})"),
        MapStep("labelled", "changed", "kind", label_term),
        MapStep("stored", "labelled", "text", select_stored_text),
    ]
    return ColumnMap({name: (f"raw_{name}", kind) for name, kind in columns.items()}, steps)


def build_text_digest(dialect: Dialect, salt: str, text: str) -> str:
    """Compute a keyed digest of `text`. Its separator differs from that of a visitor's digest, so none equals one."""
    return dialect.sha256(f"{quote_literal(salt)} || '#' || {text}")


def _decode_escapes(dialect: Dialect, text: str) -> str:
    for _ in range(_DECODE_PASSES):
        for pattern, replacement in ((_ESCAPE, r"%\1\2"), ("%20", URL_SPACE)):
            text = dialect.replaced(text, pattern, replacement)
        text = dialect.decode_valid_escapes(text)
    for pattern, replacement in _NAMED_ESCAPES:
        text = dialect.replaced(text, pattern, replacement)
    replacements = quote_literal("".join(_LOOKALIKES.values()))
    return dialect.normalize_unicode(f"translate({text}, {dialect.quote_text(_TRANSLATED)}, {replacements})")


def _protect_url_spaces(dialect: Dialect, text: str, kind: str) -> str:
    return build_if(f"{kind} = 'url'", dialect.replaced(text, " ", URL_SPACE), text)


def _apply_masks(dialect: Dialect, masks: Sequence[Mask], text: str, kind: str) -> str:
    masked = text
    for pattern, replacement in (replacement for mask in masks for replacement in mask.replacements):
        masked = dialect.replaced(masked, pattern.replace(r"\b", dialect.word_end), replacement)
    kinds, predicate = masks[0].kinds, masks[0].predicate
    conditions = [*([is_in(kind, kinds)] if kinds else []), *([predicate(dialect, text)] if predicate else [])]
    return build_if(build_and(conditions), masked, text) if conditions else masked
