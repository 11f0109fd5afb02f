"""A progress bar that appears only for a slow operation in a terminal or a notebook."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

lazy from tqdm.auto import tqdm

from rainlytics_nb.config.settings import Settings


@contextmanager
def show_progress(settings: Settings, label: str, unit: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar by some number of `unit`."""
    # With disable=None, tqdm prints nothing to a file or a pipe.
    disable = None if settings.progress else True
    with _get_bar_class()(
        desc=label, total=total, unit=unit, unit_scale=True, delay=0.5, leave=False, disable=disable
    ) as bar:
        yield bar.update


@cache
def _get_bar_class() -> Any:
    # The first use imports tqdm, which warns that its notebook support is experimental.
    with warnings.catch_warnings(action="ignore"):

        class ProgressBar(tqdm):
            pass

    # The default lock is a multiprocessing semaphore, which is reported as leaked if the command exits on Ctrl-C.
    ProgressBar.set_lock(threading.RLock())
    return ProgressBar
