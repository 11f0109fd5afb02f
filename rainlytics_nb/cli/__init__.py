"""The `rainlytics-nb` command: a thin layer over the public API."""

from rainlytics_nb.cli.commands import main

__all__ = ["main"]
