"""Caches responses from AWS, so that they are not requested or paid for twice."""

import math
import threading
from collections.abc import Callable, Hashable
from time import monotonic

from cachetools import TLRUCache, cached

_TTL_SECONDS = 5 * 60


class TtlCache[T]:
    """Threads that request the same key wait for a single load."""

    def __init__(self) -> None:
        # An entry is a pair of an expiry time and a value.
        entries: TLRUCache = TLRUCache(math.inf, ttu=lambda key, entry, now: entry[0], timer=monotonic)

        @cached(entries, key=lambda key, load, ttl_seconds: key, condition=threading.Condition())
        def get_entry(key: Hashable, load: Callable[[], T], ttl_seconds: float) -> tuple[float, T]:
            return monotonic() + ttl_seconds, load()

        self._get_entry = get_entry

    def get_or_load(self, key: Hashable, load: Callable[[], T], *, is_immutable: bool = False) -> T:
        """The value expires after five minutes, or never if `is_immutable`."""
        return self._get_entry(key, load, math.inf if is_immutable else _TTL_SECONDS)[1]
