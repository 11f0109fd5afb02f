"""The secret that keys visitor hashes, and the salts derived from it."""

import hmac
import os
import re
import secrets
from pathlib import Path

from filelock import FileLock
lazy import boto3

from rainlytics_nb.errors import QuestionError
from rainlytics_nb.files import get_data_directory, write_durably
lazy from rainlytics_nb.sources.aws import read_parameter

# A crash can leave a file of NULs, and an editor can leave only a byte-order mark.
_BLANK = re.compile(r"[\s\0\ufeff]*")


def read_secret(setting: str | None, session: boto3.Session | None = None, region: str | None = None) -> str:
    """Resolve `setting`: "env:NAME", "ssm:NAME", a literal, or None for a random secret stored outside the cache."""
    if setting is None:
        path = get_data_directory() / "secret"
        secret, origin = _read_or_create_secret(path), f"the file {path}"
        hint = "Delete it, and a random secret will be created."
    elif setting.startswith("env:"):
        name = setting.removeprefix("env:")
        secret, origin, hint = os.environ.get(name, ""), f"the environment variable {name}", "Set it."
    elif setting.startswith("ssm:"):
        name = setting.removeprefix("ssm:")
        secret, origin, hint = read_parameter(name, session, region), f"the SSM parameter {name}", "Set its value."
    else:
        return setting  # `Settings` rejects a blank literal.
    if _BLANK.fullmatch(secret):
        raise QuestionError(f"Can't read the secret: {origin} is missing or blank. {hint}")
    return secret


def derive_salt(secret: str, message: str) -> str:
    return hmac.new(secret.encode(), message.encode(), "sha256").hexdigest()


def _read_or_create_secret(path: Path) -> str:
    try:
        if not path.exists():
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock"), mode=0o600):
                if not path.exists():
                    write_durably(path, secrets.token_hex(32), private=True)
        return path.read_text(errors="backslashreplace")
    except OSError:
        # A new secret loses no data: it only causes the cache to be rebuilt.
        return secrets.token_hex(32)
