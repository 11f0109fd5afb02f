"""Log records with a random secret of each kind in each field, under each encoding."""

import random
import string
from itertools import product
from typing import NamedTuple

from tests.logs import encode_uri_component, escape_log_value, make_beacon, make_request, make_view, to_epoch_ms

IGNORE_PATHS = ["/private/*", "/u/*/inbox/*"]
#: Planted like a secret, but harmless. A search that does not find it cannot find a leak.
CONTROL = "readablecontrol"


class Secret(NamedTuple):
    text: str
    #: The part of `text` that must appear nowhere.
    private_part: str


def make_card_number(rng):
    digits = [4, *rng.choices(range(10), k=14)]
    checksum = sum(sum(divmod(digit * (2 - index % 2), 10)) for index, digit in enumerate(digits))
    return "".join(map(str, [*digits, -checksum % 10]))


def make_secrets(rng):
    """Return one secret of each kind. In a template, {} encloses the private part, in which # is a digit."""

    def make_word(alphabet=string.ascii_lowercase, length=12):
        return "".join(rng.choices(alphabet, k=length))

    card = make_card_number(rng)
    address = [str(rng.randrange(100, 224)) for _ in range(4)]
    templates = [
        *("{WORD}@mail.example", "{WORD} @ gmail.com", "{WORD}[at]mail.example"),
        *("/x?filter=(a)&key={WORD}", "login.php?token={WORD}", "/p&token={WORD}", "/#/reset/{WORD}"),
        *("/a;jsessionid={WORD}", "/(S({WORD}))/a.aspx", "https://user:{WORD}@localhost/api"),
        *('"password":"{WORD}"', "api_key={WORD}", "Bearer {WORD}7", "eyJhbGciOiJIUzI1NiJ9.{WORD}.c2lnbmF0dXJl"),
        *("sk_live_{WORD}", "file:///C:/Users/{WORD}/a.html"),
        *("https://example.com/private/{WORD}", "https://example.com/u/7/inbox/{WORD}.pdf"),
        *(
            f"{{{'.'.join(address)}}}",
            f"ec2-{{{'-'.join(address)}}}.compute-1.amazonaws.com",
            "2001:db8::{1###:1###:1###}",
        ),
        *(f"{{{card}}}", f"{{{' '.join(card[start : start + 4] for start in range(0, 16, 4))}}}"),
        *("+44{7#########}", "tel:{0#########}", "{(4##) 5##-####}", "{0##-##-####}", "DE{####################}"),
    ]
    secrets = []
    for template in templates:
        before, _, rest = template.replace("WORD", make_word()).partition("{")
        private_part, _, after = rest.partition("}")
        private_part = "".join(rng.choice(string.digits) if char == "#" else char for char in private_part)
        secrets.append(Secret(before + private_part + after, private_part))
    return secrets


ENCODINGS = (
    str,
    encode_uri_component,
    lambda text: encode_uri_component(encode_uri_component(encode_uri_component(text))),
    lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    # An invalid escape stops ordinary decoding.
    lambda text: f"%zz%20{encode_uri_component(text)}",
    lambda text: "".join(char if char.isalnum() else f"\\u{ord(char):04x}" for char in text),
)


def plant_text(text, timestamp, client):
    """Return records that have `text` in every field that can hold it."""
    escaped, options = encode_uri_component(text), {"timestamp": timestamp}
    campaign = "&".join(f"utm_{name}={escaped}" for name in ("source", "medium", "campaign"))
    return [
        make_view(client, f"/a/{escaped}", **options),
        make_view(client, f"/find?q={escaped}&{campaign}", **options),
        make_request(client, f"/files/{escaped}/a.pdf", type="application/pdf", **options),
        make_request(client, "/gone", status=404, referrer=f"https://example.com/b/{escaped}", **options),
        make_view(client, f"/e/{escaped}", logged_agent=escape_log_value(f"Fetchbot {text}"), **options),
        make_beacon(
            client,
            ("route", f"/c/{escaped}"),
            ("signup", "/", "", text),
            (text, "/"),
            ("search", "/find", 0, text),
            ("error", "/", "", "", f"Failed for {text} twice"),
            ("outbound", "/", "", f"https://else.example/d/{escaped}"),
            **options,
        ),
    ]


def make_planted_records(seed, encodings):
    """Return the records, and the private part of each secret in them."""
    rng, start_ms = random.Random(seed), to_epoch_ms("12:00")
    # The control is repeated, so that it is high in each ranking.
    records = [record for index in range(20) for record in plant_text(CONTROL, start_ms + index, f"reader {index}")]
    private_parts = []
    for encode in encodings:
        for text, private_part in make_secrets(rng):
            private_parts.append(private_part)
            records += plant_text(encode(text), start_ms + len(records), text)
    for separator, field in product(".-", ("host", "referrer")):
        private_parts.append(address := separator.join(str(rng.randrange(100, 224)) for _ in range(4)))
        records.append(make_view(address, timestamp=start_ms + len(records), **{field: f"{address}.isp.example"}))
    # What is sent from an ignored page is private, whatever its form.
    private_parts += ["ignoredterm", "ignoredcampaign", "ignoredsubject", "ignoredmessage"]
    records.append(make_view("a", "/private/find?q=ignoredterm&utm_campaign=ignoredcampaign"))
    records.append(make_beacon("a", ("error", "/private/page", "", "ignoredsubject", "ignoredmessage")))
    return records, private_parts
