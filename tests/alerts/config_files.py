"""Builds `rainlytics.toml` files with alert rules."""

import tomlkit


def make_rule(figure="server_errors", window="5m", **keys):
    return {"figure": figure, "window": window, **({} if "below" in keys else {"above": 0}), **keys}


def write_config(directory, **sections):
    """The history is `history.json` in `directory`, unless `alerts` sets `history`. A None value omits its key."""
    alerts = {"history": "history.json", **sections.get("alerts", {})}
    sections["alerts"] = {name: value for name, value in alerts.items() if value is not None}
    (path := directory / "rainlytics.toml").write_text(tomlkit.dumps(sections), encoding="utf-8")
    return path
