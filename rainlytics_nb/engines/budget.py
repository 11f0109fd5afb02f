"""AWS prices, and the spending limit of a site."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rainlytics_nb.errors import BudgetError, QuestionError

# List prices in us-east-1, used as the estimate for every region.
_USD_PER_BYTE_SCANNED = 5 / 1e12
_USD_PER_BYTE_TRANSFERRED = 0.09 / 2**30
_USD_PER_OBJECT_READ = 0.0004 / 1000
_MEGABYTE = 1_000_000
_MIN_MEGABYTES_BILLED = 10


def compute_scan_usd(byte_count: int) -> float:
    """Return Athena's price for one query."""
    return max(_MIN_MEGABYTES_BILLED, math.ceil(byte_count / _MEGABYTE)) * _MEGABYTE * _USD_PER_BYTE_SCANNED


def compute_transfer_usd(byte_count: int, request_count: int = 0) -> float:
    """Return S3's price for `request_count` GET requests and for sending `byte_count` bytes out of AWS."""
    return byte_count * _USD_PER_BYTE_TRANSFERRED + request_count * _USD_PER_OBJECT_READ


def format_usd(usd: float) -> str:
    return f"USD {usd:,.2f}" if usd >= 0.1 or not usd else f"USD {usd:.5f}"


def format_megabytes(byte_count: int) -> str:
    return f"{byte_count / _MEGABYTE:,.1f} MB"


class Budget:
    """The spending limit that a site shares with the sites derived from it. None means no limit."""

    def __init__(self, limit_usd: float | None = 1.0) -> None:
        is_number = isinstance(limit_usd, int | float) and not isinstance(limit_usd, bool)
        if limit_usd is not None and not (is_number and limit_usd >= 0):
            raise QuestionError(
                f"Can't use budget={limit_usd!r}: pass a number of US dollars, such as 5, or None for no limit."
            )
        self.limit_usd = limit_usd
        self._spent_usd = 0.0
        self._reservations: list[float] = []
        self._lock = threading.RLock()

    @property
    def remaining_usd(self) -> float | None:
        """None if there is no limit."""
        with self._lock:
            if self.limit_usd is None:
                return None
            return max(0, self.limit_usd - self._spent_usd - sum(self._reservations))

    def can_afford(self, usd: float) -> bool:
        remaining_usd = self.remaining_usd
        return remaining_usd is None or usd <= remaining_usd

    def require_funds(self, usd: float, action: str) -> None:
        """Raise `BudgetError` unless `usd` remains. `action` starts the message, as in "Fetching 20 objects"."""
        if not self.can_afford(usd):
            raise BudgetError(
                f"{action} would cost about {format_usd(usd)}, and this site has {format_usd(self.remaining_usd or 0)} "
                f"left of its budget of {format_usd(self.limit_usd or 0)}. Choose a shorter period with during(), "
                f"or open the site again with budget={math.floor(usd) + 1} or more."
            )

    def record_cost(self, usd: float) -> None:
        with self._lock:
            self._spent_usd += usd

    @contextmanager
    def reserve_funds(self, usd: float, action: str) -> Iterator[None]:
        """Require `usd`, and withhold it from other threads while the block runs and records the actual cost."""
        with self._lock:
            self.require_funds(usd, action)
            self._reservations.append(usd)
        try:
            yield
        finally:
            with self._lock:
                self._reservations.remove(usd)
