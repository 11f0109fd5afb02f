"""Settings, and `rainlytics.toml` with its saved definitions."""

from rainlytics_nb.config.entries import ConfigEntry, find_key_ignoring_case
from rainlytics_nb.config.file import Config, ConfigFile

__all__ = ["Config", "ConfigEntry", "ConfigFile", "find_key_ignoring_case"]
