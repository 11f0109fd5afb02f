"""How long the dashboard takes to answer a click, measured in Chromium."""

from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import rainlytics_nb as rl
from tests.widgets.lab import start_jupyter_lab

_CLICKS = [(panel, row) for row in (0, 1) for panel in ("pages", "landing_pages", "exit_pages")]

# The clock runs in the page, from the click to the first frame in which every panel has been drawn anew.
_TIMED_CLICK = """async (button) => {
  const bodies = [...document.querySelectorAll(".rl-cards, .rl-chart, .rl-bar-list")];
  const before = bodies.map((body) => body.firstChild);
  const start = performance.now();
  button.click();
  while (document.querySelector(".rl-busy") || bodies.some((body, index) => body.firstChild === before[index])) {
    if (performance.now() - start > 60000) throw new Error("A panel was never redrawn.");
    await new Promise(requestAnimationFrame);
  }
  return (performance.now() - start) / 1000;
}"""


def time_click(log_directory: str | Path, cache_directory: str | Path) -> float:
    """The median time from a click on a row of September 2026 until the panels in view are all redrawn."""
    logs, cache = str(Path(log_directory).resolve()), str(Path(cache_directory).resolve())
    # Filling the cache could exceed the browser's timeout.
    rl.logs(logs, cache=cache).during("2026-09").overview(compare=True)
    cell = f"import rainlytics_nb as rl\nrl.logs({logs!r}, cache={cache!r}).during('2026-09').dashboard()"
    seconds = []
    with TemporaryDirectory() as directory, start_jupyter_lab(Path(directory)) as lab, lab.run_cells(cell) as notebook:
        notebook.wait_until_rendered()
        for panel, row in _CLICKS:
            seconds.append(notebook.page.locator(f".rl-{panel} button.rl-list-row").nth(row).evaluate(_TIMED_CLICK))
            notebook.page.locator(".rl-chip").evaluate(_TIMED_CLICK)
    return median(seconds)
