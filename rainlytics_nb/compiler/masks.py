r"""The patterns of private text, and what replaces each. compiler/scrub.py applies them in order.

DuckDB and Athena must read a pattern alike, so there is no lookaround, `\w`, `\s` or `\d`. `\b` may only end a word.
`(?i)` encloses no character class, for each of which Trino would case-fold all of Unicode. Trino also backtracks, so a
repeat must not be able to start at every character of a long run.
"""

import re
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from rainlytics_nb.sql import Dialect
from rainlytics_nb.sql.expressions import build_if, build_path_regex, contains, extract_group

#: A "url" is a host, a path or both. A "subject" is often an order's id. "text" is anything else but a search term.
type TextKind = Literal["url", "subject", "text", "term"]
type _Replacement = tuple[str, str]

HIDDEN = "[hidden]"
# Private-use code points. The first two enclose a candidate while later patterns test it.
_OPEN, _CLOSE = "\ue000", "\ue001"
#: Stands for a space inside a URL, which does not end the URL.
URL_SPACE = "\ue002"
MARKERS = f"{_OPEN}{_CLOSE}"


class Mask(NamedTuple):
    #: Each pattern with its replacement, applied in order.
    replacements: Sequence[_Replacement]
    #: Matches every text that the replacements change. Every text is tested against the union of the triggers, so keep
    #: them simple: with many counted repeats, RE2 abandons its DFA and is 50 times slower.
    trigger: str
    #: Empty for every kind.
    kinds: tuple[TextKind, ...] = ()
    #: Builds a further test of the text.
    predicate: Callable[[Dialect, str], str] | None = None


_ALNUM, _HEX, _BASE64 = "[0-9A-Za-z]", "[0-9A-Fa-f]", "[0-9A-Za-z_-]"
_SPACE, _SPACE_OR_PLUS, _NON_SPACE = f"[ {URL_SPACE}]", f"[ +{URL_SPACE}]", r"[^\x00-\x20]"
_WORD_START = r"(?:\A|[^A-Za-z])"
# The rest of a URL or value, without the punctuation of the sentence around it.
_REST = rf"""(?:{_NON_SPACE}*[^\x00-\x20)"'\]}}.,;:])?"""
_CANDIDATE = f"[^{MARKERS}]*"
_EXTENSION = (
    r"\.(?i:png|jpe?g|gif|webp|avif|svg|ico|css|m?js|jsx|tsx?|vue|wasm|map|json|html?|woff2?|ttf|zip|tgz|pdf|mp3|mp4)"
)
_MARK_CANDIDATE = rf"\1{_OPEN}\2{_CLOSE}"
_REMOVE_MARKERS = (f"[{MARKERS}]", "")


def _build_selective(
    pattern: str, label: str, exceptions: Sequence[str], value: str = _CANDIDATE
) -> list[_Replacement]:
    """Replace group 2 of `pattern` if it matches `value`, unless one of `exceptions` ends where it ends.

    Group 1 is the text before it, which is kept. In an exception, `_OPEN` is the start of group 2.
    """
    return [
        (pattern, _MARK_CANDIDATE),
        (f"({'|'.join(exceptions)}){_CLOSE}", rf"\1{_CLOSE}{_CLOSE}"),
        # Unmarking the exceptions first keeps Trino from backtracking through them in the next pattern.
        (f"{_OPEN}({_CANDIDATE}){_CLOSE}{_CLOSE}", r"\1"),
        (f"{_OPEN}(?:{value}){_CLOSE}", label),
        *([] if value == _CANDIDATE else [_REMOVE_MARKERS]),
    ]


# Java, ColdFusion and ASP.NET servers put the session id in the path until the browser sends a cookie.
SESSION_ID = r";(?:[0-9A-Za-z_]*(?i:sess(?:ion)?_?id|token)|(?i:sid|cfid))=[^\x00-\x20/;?#]*|/\((?:[A-Z]\([^()/]*\))+\)"
_SESSION_IDS = Mask([(SESSION_ID, "")], trigger=r";|/\(")


def _build_ignored_path_masks(ignore_paths: Sequence[str]) -> list[Mask]:
    """Mask the ignored paths wherever a path can start: at the first slash of a word, or after a host."""
    delimiters = r"""\x00-\x20"'(=,;|#"""
    before = rf"((?:\A|[{delimiters}]|[:/]/)[^/{delimiters}]*|{URL_SPACE})(?:/\.\.?)*/?"
    masks = []
    for is_prefix, after in ((True, f"{_REST}()"), (False, r"""(\.?(?:\z|[\x00-\x20"'),:;?#&\]]))""")):
        # The home page is no secret, and the path of most links to other sites.
        patterns = [pattern for pattern in ignore_paths if pattern.endswith("*") == is_prefix and pattern != "/"]
        if paths := "|".join(map(build_path_regex, patterns)).replace(" ", _SPACE):
            masks.append(Mask([(f"{before}(?:{paths}){after}", r"\1/[ignored]\2")], trigger=paths))
    # A relative URL has no leading slash. Only a whole first segment distinguishes it from a word.
    directories = [pattern[1:] for pattern in ignore_paths if re.fullmatch(r"/[^/*]+/.*\*", pattern)]
    if paths := "|".join(map(build_path_regex, directories)).replace(" ", _SPACE):
        masks.append(Mask([(rf"(\A|[{delimiters}])(?:{paths}){_REST}", r"\1[ignored]")], trigger=paths))
    return masks


# The start of a query string or of a fragment that holds parameters or a route. Group 1 precedes its delimiter.
_QUERY_STARTS = (
    ("", "[?&]", r"""[^\x00-/:-@][^\x00-\x20=&?#/"'(),;]*="""),
    ("", "#", "[A-Za-z_]+="),
    (r"/[^\x00-\x20/?]*", r"\?", r"""[^\x00-\x20"')]"""),
    # Two characters tell /app#/route from /tags/c#/page.
    (r"/(?:[^\x00-\x20#/]*[^\x00-\x20#/-]{2})?", "#", "!?/"),
)
_QUERY_STRINGS = (
    # Without a label, a request for /page&token=x would look like one for /page.
    Mask(
        [(f"({before}{delimiter}){start}{_NON_SPACE}*", rf"\1{HIDDEN}") for before, delimiter, start in _QUERY_STARTS],
        trigger="[?&#]",
        kinds=("url",),
    ),
    Mask(
        [(f"({before}){delimiter}{start}{_REST}", r"\1") for before, delimiter, start in _QUERY_STARTS],
        trigger="[?&#]",
        kinds=("subject", "text", "term"),
    ),
)

_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
# Providers name a machine after its address: ec2-203-0-113-5.compute-1.amazonaws.com.
_BEFORE_HOST_ADDRESS = r"ec2-|[^0-9/-]|[A-Za-z]-"
_HOST_ADDRESS = Mask(
    [(rf"\A((?:[^/]*?(?:{_BEFORE_HOST_ADDRESS}))??){_OCTET}(?:[.-]{_OCTET}){{3,}}([^0-9]|\z)", r"\1[address]\2")],
    trigger="(?:[0-9]{1,3}[.-]){3}[0-9]",
    kinds=("url",),
)
_QUOTED_HOST_ADDRESS = (
    rf"(\A|/|{_BEFORE_HOST_ADDRESS}){_OCTET}(?:-{_OCTET}){{3}}((?:[.-][0-9a-z.-]*)?\.(?:com|net|org|io|internal)\b)"
)
_IPV6_START, _HEXTET = f"(?:[23]{_HEX}{{3}}|(?i:fe80)|[fF][cdCD]{_HEX}{{2}})", f"{_HEX}{{1,4}}"
_IPV6 = rf"{_IPV6_START}(?:(?::{_HEXTET}){{7}}|(?::{_HEXTET}){{0,6}}::(?:{_HEXTET}(?::{_HEXTET})*)?)"
_VERSIONS = (
    rf"(?:{_WORD_START}(?i:v|rv|ver)|(?i:version|release|build|firmware)s?)[ :/=_{URL_SPACE}-]?{_OPEN}[0-9.]*",
    # After a name, small numbers are a version. Fewer than one address in a thousand has this shape.
    rf"[A-Za-z][/@_-]{_OPEN}(?:[0-9]\.[0-9]?[0-9]|[0-9]{{2}}\.[0-9])\.[0-9]\.[0-9]+",
    r"\.0\.0",
)
_IP_ADDRESSES = (
    Mask([(_QUOTED_HOST_ADDRESS, r"\1[address]\2")], _HOST_ADDRESS.trigger),
    Mask([(_IPV6, "[address]")], trigger=f"{_HEX}:[0-9A-Fa-f:]"),
    Mask(
        # A fifth number is a port.
        _build_selective(
            r"(\A|[^0-9])([0-9]+(?:\.[0-9]+){3,})",
            "[address]",
            _VERSIONS,
            rf"{_OCTET}(?:\.{_OCTET}){{3}}(?:\.[0-9]{{2,5}})?",
        ),
        _HOST_ADDRESS.trigger,
    ),
)

_USER_INFO = Mask([(r"(://?)[^\x00-\x20/@][^\x00-\x20/]*@", rf"\1{HIDDEN}@")], trigger="@")
_HOME_DIRECTORY = r"(?:Users|home|Documents.and.Settings)[/\\]+"
_USER_NAMES = Mask(
    [
        (rf"""((?:file:/+|{_WORD_START}[A-Za-z]:[/\\]+){_HOME_DIRECTORY})[^/\\"\n]+""", r"\1[user]"),
        (rf"(/{_HOME_DIRECTORY})[^/]+(/(?:Desktop|Documents|Downloads|Library)/)", r"\1[user]\2"),
    ],
    trigger=_HOME_DIRECTORY,
)

_AT_WORD = rf"{_SPACE_OR_PLUS}?[(\[](?i:at)[)\]]{_SPACE_OR_PLUS}?"
_AT_SIGN = rf"(?:@|{_SPACE_OR_PLUS}@{_SPACE_OR_PLUS}?|@{_SPACE_OR_PLUS}|{_AT_WORD})"
_DOT = rf"(?:\.|{_SPACE_OR_PLUS}?[(\[](?i:dot)[)\]]{_SPACE_OR_PLUS}?|{_SPACE_OR_PLUS}(?i:dot){_SPACE_OR_PLUS})"
_MAIL_PROVIDER = "(?i:gmail|hotmail|yahoo|outlook|icloud|protonmail)"
_AT_MAIL_PROVIDER = f"{_SPACE_OR_PLUS}(?i:at){_SPACE_OR_PLUS}{_MAIL_PROVIDER}{_DOT}"
_LOCAL_PART = rf"""[^\x00-\x20/\\@?&=,;:<>"()\[\]{URL_SPACE}]{{1,64}}"""
_LABEL, _TOP_LEVEL = rf"[^\x00-,./:-@\[-`{{-\x7f{URL_SPACE}]+", rf"[^\x00-@\[-`{{-\x7f{URL_SPACE}]{{2,}}"
_DOMAIN = f"(?:{_AT_SIGN}{_LABEL}{_DOT}|{_AT_MAIL_PROVIDER})(?:{_LABEL}{_DOT})*{_TOP_LEVEL}"
_EMAIL = f"{_LOCAL_PART}(?:{_DOMAIN}|@{_MAIL_PROVIDER})"
# logo@2x.png, icon@dark.svg and lib@1.2.3.min.js
_FILE_NAME = rf"@ ?(?:[0-9][0-9.]*[xX](?:[._-]{_ALNUM}+)*|[0-9]+\.[0-9][0-9A-Za-z.-]*|{_BASE64}+){_EXTENSION}"
_EMAIL_ADDRESSES = Mask(
    _build_selective(f"()({_EMAIL})", "[email]", [_FILE_NAME]), trigger=rf"@|[(\[](?i:at)|{_AT_MAIL_PROVIDER}"
)

_PASSWORD_KEY = f"(?i:password|passwd|passphrase|passcode|pwd)|{_WORD_START}(?i:pass)"
_SECRET_KEY = (
    "(?i:secret|token|(?:api|access|private|secret).?key|authorization|credentials?|sess(?:ion)?.?id|session|cookie"
    f"|signature)|{_WORD_START}(?i:auth|sid|jwt|otp|pin|cvv|cvc|passport)"
)
_KEY = f"""(?:{_PASSWORD_KEY}|{_SECRET_KEY})["']?{_SPACE}?[:=]"""
# A quote ends a value only before a delimiter: the value may contain an escaped one.
_QUOTED_VALUE = "|".join(rf"{quote}[^{quote}]*(?:{quote}[^\x00-\x20,;)}}\]][^{quote}]*)*{quote}?" for quote in "\"'")
_SECRET_VALUES = Mask(
    _build_selective(
        f"({_KEY}{_SPACE}*(?:(?:Basic|Bearer|Token){_SPACE_OR_PLUS})?)"
        f"({_QUOTED_VALUE}|{_NON_SPACE}{_REST}(?:; ?{_BASE64}+={_REST})*)",
        HIDDEN,
        [
            f"(?:{_SECRET_KEY}): {_OPEN}[A-Za-z][a-z]*",
            f"nexpected token: {_OPEN}{_CANDIDATE}",
            f"{_OPEN}(?i:null|undefined|true|false|too|must|required|missing|invalid|incorrect|please)",
        ],
    ),
    trigger=_KEY,
)

_BEARER = f"(?i:bearer){_SPACE_OR_PLUS}"
_BEARER_TOKENS = Mask(
    _build_selective(f"({_BEARER})([0-9A-Za-z_.~+/=-]{{8,}})", "[token]", [f"{_OPEN}[A-Za-z][a-z.+-]*"]), _BEARER
)
# JSON in Base64, as in a JWT, and the keys of Stripe, GitHub, GitLab, Slack, OpenAI, Anthropic, Google and AWS.
_TOKEN_PREFIX = "(?:eyJ|[sr]k_(?:live|test)_|gh[oprsu]_|github_pat_|glpat-|xox[abprs]-|sk-(?:proj|ant)-|AIza|A[KS]IA)"
_PREFIXED_TOKENS = Mask(
    [(rf"({_WORD_START}){_TOKEN_PREFIX}{_ALNUM}{{2}}{_BASE64}{{8,}}(?:\.{_BASE64}{{5,}})*", r"\1[token]")],
    trigger=_TOKEN_PREFIX,
)

# Rare in words, even in camel case, and common in random text.
_MIXED_CASE = "(?:[a-z][0-9]*[A-Z][0-9A-Z]|[A-Z][0-9]*[a-z][0-9A-Z])"
_NOT_TOKENS = (
    rf"{_OPEN}(?:(?:{_ALNUM}{{1,7}}|[A-Za-z][a-z]{{7,19}})[/_.+-]+)+(?:{_ALNUM}{{0,7}}|[A-Za-z][a-z]{{7,19}})",
    _EXTENSION,
)
_BEFORE_TOKEN = (
    f"(?:{_WORD_START}(?i:reset|recover|verify|verification|confirm|activate|activation|invite|invitation|unsubscribe"
    "|magic|login|signin|auth|oauth|session|share|token|secret|password|key)s?(?:[_-][a-z]+)?"
    f"""|Basic)[/ :"'{URL_SPACE}]+"""
)
_MARK_NAMED_TOKEN, *_REPLACE_NAMED_TOKEN = _build_selective(
    f"({_BEFORE_TOKEN})([0-9A-Za-z_=~/+.-]{{7,}}[0-9A-Za-z_=-])",
    "[token]",
    _NOT_TOKENS,
    f"{_CANDIDATE}(?:[0-9][A-Za-z]+[0-9]|{_MIXED_CASE}|[0-9]{{9}}){_CANDIDATE}",
)
_NAMED_TOKENS = Mask(
    # A token can contain slashes, but words that follow it, as in /session/TOKEN/success, identify the page.
    [_MARK_NAMED_TOKEN, (rf"((?:/[a-z][a-z_-]+)+(?:\.[a-z]+)?){_CLOSE}", rf"{_CLOSE}\1"), *_REPLACE_NAMED_TOKEN],
    trigger=_BEFORE_TOKEN,
    kinds=("url", "text", "term"),
)
_RANDOM_TEXT = f"{_MIXED_CASE}{_ALNUM}*{_MIXED_CASE}"
_RANDOM_TOKENS = Mask(
    _build_selective(
        f"()({_BASE64}{{32,}}(?:{_EXTENSION}\\b)?)",
        "[token]",
        [*_NOT_TOKENS, f"{_OPEN}[A-Za-z_-]*"],
        f"{_CANDIDATE}{_RANDOM_TEXT}{_CANDIDATE}",
    ),
    _RANDOM_TEXT,
    _NAMED_TOKENS.kinds,
)
# In a path it is more often a commit or a file's hash.
_BEFORE_HEX_TOKEN = rf"""(\A|[ "'(:={URL_SPACE}])"""
_HEX_TOKENS = Mask(
    [(rf"{_BEFORE_HEX_TOKEN}{_HEX}{{32,}}(\.?(?:\z|[^0-9A-Za-z.]))", r"\1[token]\2")],
    trigger=f"{_BEFORE_HEX_TOKEN}{_HEX}{{32}}",
    kinds=("text", "term"),
)

# A number does not start inside another, or after an upper-case prefix such as SKU-.
_BEFORE_NUMBER = r"(\A|[^0-9A-Z.-]|[^0-9A-Z][.-])"
_DIGIT_SEPARATOR = f"[ +.(){URL_SPACE}-]"
_NUMBER_TRIGGER = (
    f"[0-9]{{14}}|07[0-9]{{9}}|[0-9]{_DIGIT_SEPARATOR}+[0-9]{{2,6}}{_DIGIT_SEPARATOR}[0-9]{{3}}"
    f"|[0-9]{{2}}{_SPACE_OR_PLUS}[0-9]{{2}}"
)
_CARD = (
    f"(?:[4-6][0-9]{{3}}|35[0-9]{{2}}|2[2-7][0-9]{{2}})(?:[0-9]{{12}}|(?:{_DIGIT_SEPARATOR}[0-9]{{4}}){{3}})"
    f"|3[04678][0-9]{{2}}(?:[0-9]{{6}}|{_DIGIT_SEPARATOR}[0-9]{{6}}{_DIGIT_SEPARATOR})[0-9]{{4,5}}"
)


def _has_card_number(dialect: Dialect, text: str) -> str:
    """Test whether the first candidate in `text` has a valid Luhn check digit, or is not the only one."""
    digits = f"lpad({dialect.replaced(extract_group(text, f'{_OPEN}({_CANDIDATE})'), '[^0-9]', '')}, 16, '0')"
    doubled = f"translate({dialect.replaced(digits, '(.).', r'0\1')}, '123456789', '246813579')"
    # With a zero before each digit, a number modulo 99 is the sum of its digits.
    sums = (f"try_cast({half} AS bigint) % 99" for half in (doubled, dialect.replaced(digits, ".(.)", r"0\1")))
    has_several = dialect.matches(text, f"{_CLOSE}[^{_OPEN}]*{_OPEN}")
    return build_if(contains(text, _OPEN), f"{has_several} OR ({' + '.join(sums)}) % 10 = 0", "FALSE")


_CARD_NUMBERS = (
    # The check digit is not tested here, because an error often quotes a mistyped number.
    Mask([(rf"{_BEFORE_NUMBER}[3-6][0-9]{{3}}(?:{_SPACE_OR_PLUS}[0-9]{{4}}){{3}}\b", r"\1[card]")], _NUMBER_TRIGGER),
    # A digit and a point before it make it a fraction.
    Mask([(rf"(\A|[^0-9.]|[^0-9]\.)({_CARD})(\z|[^0-9])", rf"{_MARK_CANDIDATE}\3")], _NUMBER_TRIGGER),
    # A number one separator after another was not marked, because the first match consumed the separator.
    Mask([(f"{_OPEN}{_CANDIDATE}{_CLOSE}(?:.(?:{_CARD})\\b)?", "[card]")], _NUMBER_TRIGGER, predicate=_has_card_number),
    Mask([_REMOVE_MARKERS], _NUMBER_TRIGGER),
)

_LONG_NUMBER = rf"[+(]*[0-9](?:{_DIGIT_SEPARATOR}{{0,2}}[0-9]){{6,}}"
_AFTER_NUMBER_NAME = f"""(?i:.?(?:number|no))?[ :="'{URL_SPACE}]+"""
_NUMBER_GAP = f"[ +{URL_SPACE}-]"
_IBAN_LENGTHS = {"BE": 16, "NL|DK|FI": 18, "AT|LU": 20, "CH": 21, "DE|GB|IE": 22, "ES|SE|CZ": 24, "FR|IT": 27, "PL": 28}
_IBAN = "|".join(
    f"(?:{countries})[0-9]{{2}}(?:{_SPACE_OR_PLUS}?[0-9A-Z]){{{length - 4}}}"
    for countries, length in _IBAN_LENGTHS.items()
)
# The United States' SSN, Britain's National Insurance number, Brazil's CPF, and an IBAN.
_IDENTITY_NUMBER = (
    f"[0-8][0-9]{{2}}{_NUMBER_GAP}[0-9]{{2}}{_NUMBER_GAP}[0-9]{{4}}"
    f"|[A-Z]{{2}}(?:{_SPACE_OR_PLUS}[0-9]{{2}}){{3}}{_SPACE_OR_PLUS}[A-D]"
    rf"|[0-9]{{3}}\.[0-9]{{3}}\.[0-9]{{3}}-[0-9]{{2}}|{_IBAN}"
)
_IDENTITY_NAME = f"{_WORD_START}(?:(?i:ssn|card|passport|aadhaar|cpf){_AFTER_NUMBER_NAME}|(?i:ssn)[/_-])"
_PHONE_NAME = rf"{_WORD_START}(?:(?i:tel|sms|callto|(?:tele)?phone|fax){_AFTER_NUMBER_NAME}|(?i:tel|wa\.me)/)"
_NATIONAL_PHONE_NUMBER = (
    rf"(?:1[.-])?(?:\([2-9][0-9]{{2}}\){_DIGIT_SEPARATOR}?|[2-9][0-9]{{2}}{_DIGIT_SEPARATOR})"
    f"[2-9][0-9]{{2}}{_DIGIT_SEPARATOR}[0-9]{{4}}"
    f"|0[1-9][0-9]{{0,2}}{_NUMBER_GAP}[0-9]{{3,4}}{_NUMBER_GAP}[0-9]{{4}}"
    f"|0[1-9][0-9]{{3}}{_SPACE_OR_PLUS}[0-9]{{3}}{_SPACE_OR_PLUS}?[0-9]{{3}}|07[0-9]{{9}}"
    f"|0[1-9](?:{_SPACE_OR_PLUS}[0-9]{{2}}){{4}}"
)
_INTERNATIONAL_PHONE_NUMBER = rf"\+[1-9](?:{_DIGIT_SEPARATOR}{{0,2}}[0-9]){{8,14}}"
_PERSONAL_NUMBERS = (
    # After a letter or digit, a plus sign stands for a space.
    Mask([(rf"(\A|[^0-9A-Za-z]){_INTERNATIONAL_PHONE_NUMBER}\b", r"\1[phone]")], _INTERNATIONAL_PHONE_NUMBER),
    Mask([(f"({_PHONE_NAME}){_LONG_NUMBER}", r"\1[phone]")], _PHONE_NAME),
    Mask([(f"({_IDENTITY_NAME}){_LONG_NUMBER}", r"\1[id]")], _IDENTITY_NAME),
    Mask(
        [(rf"{_BEFORE_NUMBER}(?:{_IDENTITY_NUMBER})\b", r"\1[id]")],
        trigger=f"{_NUMBER_TRIGGER}|(?:{'|'.join(_IBAN_LENGTHS)})[0-9]{{2}}",
    ),
    Mask([(rf"{_BEFORE_NUMBER}(?:{_NATIONAL_PHONE_NUMBER})\b", r"\1[phone]")], _NUMBER_TRIGGER),
)

_DATE_AND_HOUR = "(?:[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{1,2}[/.-][0-9]{1,2}[/.-][0-9]{4})(?: [0-9]{1,2})?"
# People search for their own order, account and postal numbers, which no pattern can tell from a product's.
_SEARCHED_NUMBER = (
    f"{_CANDIDATE}[0-9]{{5}}{_CANDIDATE}|(?:[0-9][^0-9{_CLOSE}]*){{9,}}"
    "|[0-9]{3}-[0-9]{4}|(?:[0-9]{2} ){3}[0-9]{2}"
)
_SEARCHED_NUMBERS = Mask(
    _build_selective("()([0-9](?:[ /.()-]{0,3}[0-9]){4,})", HIDDEN, [f"{_OPEN}{_DATE_AND_HOUR}"], _SEARCHED_NUMBER),
    trigger="[0-9]",
    kinds=("term",),
)


def build_masks(ignore_paths: Sequence[str]) -> list[Mask]:
    """Return the masks in order. One that replaces a longer span precedes those that could match part of it.

    Neighbours with equal `kinds` share a step, and each step and replacement adds to Athena's planning time.
    """
    return [
        _SESSION_IDS,
        *_build_ignored_path_masks(ignore_paths),
        _HOST_ADDRESS,
        *_QUERY_STRINGS,
        _USER_INFO,
        _USER_NAMES,
        _SECRET_VALUES,
        _EMAIL_ADDRESSES,
        _BEARER_TOKENS,
        _PREFIXED_TOKENS,
        *_IP_ADDRESSES,
        *_CARD_NUMBERS,
        *_PERSONAL_NUMBERS,
        _NAMED_TOKENS,
        _RANDOM_TOKENS,
        _HEX_TOKENS,
        _SEARCHED_NUMBERS,
    ]
