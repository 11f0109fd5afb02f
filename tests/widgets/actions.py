"""Simulates the front end, for tests that run without a browser."""

import rainlytics_nb as rl


def send_action(widget, action, value):
    widget._handle_custom_msg({"action": action, "value": value}, [])


def get_list_rows(panel):
    return {row["label"]: row for row in panel.renderer.table["rows"]}


def click_row(panel, label):
    send_action(panel.renderer, "select", get_list_rows(panel)[label]["labels"])


def get_chip_texts(widget):
    return [f"{chip['label']} {chip['condition']}" for chip in widget.filters.chips.chips]


def get_marks(chart):
    return next(iter(chart.spec["datasets"].values()))


def open_dashboard(site, tab):
    dashboard = site.dashboard()
    dashboard.tab.value = tab
    return dashboard


def run_code(code, site):
    """Execute a panel's generated `code`, and return its DataFrame."""
    namespace = {"site": site}
    exec(code, namespace)
    assert namespace["rl"] is rl
    return namespace["frame"]
