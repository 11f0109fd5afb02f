"""Find `rainlytics.toml`, and parse its settings and sites."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rainlytics_nb.config.entries import ConfigEntry, ConfigError, find_key_ignoring_case
from rainlytics_nb.config.values import SETTING_NAMES, validate_setting
from rainlytics_nb.errors import QuestionError, suggest_name
from rainlytics_nb.periods import Calendar, parse_instant

ATHENA = "athena"
LOCAL_FILES, S3 = "local files", "S3"
#: The kinds of source that accept each key.
KINDS_BY_KEY = {
    "fields": (LOCAL_FILES, S3),
    "database": (ATHENA,),
    "table": (ATHENA,),
    "workgroup": (ATHENA,),
    "region": (ATHENA, S3),
    "budget": (ATHENA, S3),
}
SOURCE_KEYS = ("source", *KINDS_BY_KEY)


def parse_source(site: Mapping[str, ConfigEntry]) -> dict[str, Any]:
    """Return `source` and its keywords, or an empty dict if the site has no source."""
    if "source" not in site:
        return {}
    if str(site["source"].value).strip().lower() == ATHENA:
        kind, locations = ATHENA, [ATHENA]
    else:
        locations = [_parse_location(item) for item in site["source"].as_list()] or site["source"].fail(
            "The list must not be empty."
        )
        kind = S3 if "://" in locations[0] else LOCAL_FILES
    keywords = {key: _parse_source_keyword(key, site[key], kind) for key in KINDS_BY_KEY if key in site}
    return {"source": locations if locations[1:] else locations[0], **keywords}


def _parse_source_keyword(key: str, entry: ConfigEntry, kind: str) -> object:
    if kind not in KINDS_BY_KEY[key]:
        entry.fail(f"This key is only for {' or '.join(KINDS_BY_KEY[key])}, and the source is {kind}. Remove it.")
    if key == "fields":
        return " ".join(item.as_string() for item in entry.as_list())
    return entry.as_number() if key == "budget" else entry.as_string()


def _parse_location(entry: ConfigEntry) -> str:
    return entry.as_string() if "://" in entry.as_string() else str(entry.as_path())


FILE_NAME = "rainlytics.toml"
VERSION = 1
#: Tables that may appear at the top level or under a site. Each has its own parser.
SECTIONS = ("goals", "funnels", "segments", "dimensions", "annotations", "alerts", "mail")


@dataclass(frozen=True)
class ConfigLevel:
    """The top level of the file, or one site's table."""

    settings: Mapping[str, Any]
    sections: Mapping[str, ConfigEntry]
    #: A site's source, and the keywords for opening it.
    source: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Config:
    """The file for one site: the top level, overridden by the site's table if it has one."""

    path: Path
    top: ConfigLevel
    sites: Mapping[str, ConfigLevel]
    site: str | None = None

    @classmethod
    def parse(cls, path: Path, text: str) -> Config:
        root = ConfigEntry(_parse_document(path, text), path)
        root_entries = {name.lower(): entry for name, entry in root.as_mapping().items()}
        # Checked first, because a newer format may have unknown keys.
        if "version" in root_entries:
            _validate_version(root_entries["version"])
        for key in SOURCE_KEYS:
            if key in root_entries:
                root_entries[key].fail("This key belongs to one site. Move it under a header such as [sites.main].")
        top = _parse_level(root.as_table(("version", "sites", *SETTING_NAMES, *SECTIONS)))
        sites = {}
        for name, site in (root_entries["sites"].as_mapping() if "sites" in root_entries else {}).items():
            entries = site.as_table((*SOURCE_KEYS, *SETTING_NAMES, *SECTIONS))
            sites[name] = _parse_level(entries, parse_source(entries))
        return cls(path, top, sites)

    def select_site(self, name: str | None) -> Config:
        if name is None:
            return Config(self.path, self.top, self.sites)
        if (site := find_key_ignoring_case(self.sites, name)) is None:
            raise ConfigError(f"{self.path} has no site {name!r}. {suggest_name(name, self.sites)}")
        return Config(self.path, self.top, self.sites, site)

    @property
    def settings_by_level(self) -> list[Mapping[str, Any]]:
        """The settings of the top level, then those of the site, as keywords."""
        return [level.settings for level in self._levels]

    def get_sections(self, name: str) -> list[ConfigEntry]:
        """Return the unparsed section of the top level, then that of the site."""
        return [level.sections[name] for level in self._levels if name in level.sections]

    def get_entries(self, section: str) -> dict[str, ConfigEntry]:
        """Return a section's entries by name. The site's entries override those of the top level."""
        entries: dict[str, ConfigEntry] = {}
        for table in self.get_sections(section):
            for name, entry in table.as_mapping().items():
                entries[find_key_ignoring_case(entries, name) or name] = entry
        return entries

    @property
    def _levels(self) -> list[ConfigLevel]:
        return [self.top] if self.site is None else [self.top, self.sites[self.site]]


@dataclass(frozen=True)
class ConfigFile:
    """The path of the file, which need not exist, and the selected site."""

    path: Path
    site: str | None = None

    @classmethod
    def find(cls, config: object) -> ConfigFile | None:
        """Resolve the value of `config=`."""
        if config is False:
            return None
        if isinstance(config, ConfigFile):
            return config
        if config is None or config is True:
            locations = [directory / FILE_NAME for directory in (Path.cwd(), *Path.cwd().parents)]
            return cls(next(filter(os.path.isfile, locations), locations[0]))
        if not isinstance(config, str | os.PathLike):
            raise QuestionError(f"config= takes the path of a {FILE_NAME}, or False for none, not {config!r}.")
        path = Path(config).expanduser().absolute()
        path = path / FILE_NAME if path.is_dir() else path
        if not path.exists():
            raise ConfigError(f"There is no file at {path}. Check config=, or create an empty file there.")
        return cls(path)

    def read_text(self) -> str:
        """Return the text with its line endings and any byte-order mark, or "" if the file does not exist."""
        try:
            return self.path.read_bytes().decode()
        except FileNotFoundError:
            return ""
        except UnicodeDecodeError:
            raise ConfigError(f"{self.path} is not UTF-8 text, as TOML must be. Save it again as UTF-8.") from None
        except OSError as error:
            raise ConfigError(f"Cannot read {self.path}: {error.strerror}. Fix that, or pass config=False.") from None

    def load(self) -> Config:
        return Config.parse(self.path, self.read_text()).select_site(self.site)


def _parse_document(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        line = text.rstrip().split("\n")[: error.lineno][-1]
        # The message names only the key, because the value might be a secret.
        key = re.match(r"\ufeff?\s*\[*([\w.-]*)", line)
        hint = "Put text in straight quotes, close every quote and bracket, and give each key once."
        if "\\" in line:
            hint = "Put text that has a backslash in single quotes."
        ConfigEntry(None, path, key[1] if key else "").fail(f"Invalid TOML: {error}. {hint}")


def _validate_version(entry: ConfigEntry) -> None:
    if entry.as_number() > VERSION:
        entry.fail(f"The file has format {entry.value}, and this release reads {VERSION}. Upgrade rainlytics-nb.")
    if entry.as_number() != VERSION:
        entry.fail(f"There is no format {entry.value}. Write version = {VERSION}.")


def _parse_level(entries: Mapping[str, ConfigEntry], source: Mapping[str, Any] | None = None) -> ConfigLevel:
    settings = {name: _parse_setting(name, entry) for name, entry in entries.items() if name in SETTING_NAMES}
    return ConfigLevel(settings, {name: entry for name, entry in entries.items() if name in SECTIONS}, source or {})


def _parse_setting(name: str, entry: ConfigEntry) -> Any:
    with entry.locate_errors():
        if name == "secret":
            return entry.as_secret_reference()
        if name == "now":
            parse_instant(entry.as_time_string(), Calendar.utc(), 0)
            return entry.as_time_string()
        if name == "cache" and isinstance(entry.value, str):
            if entry.value.lower() in ("true", "false"):
                entry.as_boolean()
            return entry.as_path()
        validate_setting(name, entry.value)
        return entry.value
