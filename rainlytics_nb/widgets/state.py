"""The controls' state, and the store that keeps each subscriber's result up to date with it."""

import threading
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from typing import Any, Protocol

from IPython import get_ipython

from rainlytics_nb.model.dimensions import Filter
from rainlytics_nb.panels.spec import InputRequiredError
from rainlytics_nb.site import Site

_EXECUTOR = ThreadPoolExecutor(1, "rainlytics-widgets")


@dataclass(frozen=True)
class ViewState:
    site: Site
    granularity: str = "day"
    compare: bool | str = False
    #: The filters added in the widget. `site` already has them, after its own.
    filters: tuple[Filter, ...] = ()
    measure: str = "visitors"
    goals: tuple[str, ...] = ()
    goal: str = ""
    funnel: str = ""
    groups: str | tuple[str, str] = "devices"
    events: str = "custom"
    measures: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()


#: The fields that a subscriber can take as keyword arguments.
STATE_FIELDS = [field.name for field in fields(ViewState)[1:]]


class Subscriber(Protocol):
    #: The `STATE_FIELDS` that `fetch_result` takes. Only a change to one of them, or to the site, runs it again.
    field_names: list[str]

    def fetch_result(self, site: Site, **state: Any) -> Any: ...

    def show_busy(self) -> None: ...

    def show_result(self, result: Any) -> None: ...

    def show_error(self, error: Exception) -> None: ...


@dataclass
class _Subscription:
    subscriber: Subscriber
    #: The site and the field values of the latest request.
    arguments: tuple[Any, ...] = ()
    is_stale: bool = False


class StateStore:
    """One `ViewState` and its subscribers.

    An update from Python is rendered before the call returns. An update from the browser is rendered on a worker
    thread, so that a later one can supersede it. A superseded result is discarded.
    """

    def __init__(self, state: ViewState) -> None:
        self.state = state
        #: Subscribers that updates skip. The first update after one is removed from here refreshes it.
        self.paused: Collection[Subscriber] = ()
        self._subscriptions: list[_Subscription] = []
        self._lock = threading.RLock()

    def subscribe(self, *subscribers: Subscriber) -> None:
        self._subscriptions += map(_Subscription, subscribers)
        self.update()

    def update(self, **changes: Any) -> None:
        with self._lock:
            self.state = replace(self.state, **changes)
            for subscription in self._subscriptions:
                arguments = tuple(getattr(self.state, name) for name in ("site", *subscription.subscriber.field_names))
                if arguments != subscription.arguments:
                    subscription.arguments, subscription.is_stale = arguments, True
            for subscription in self._iter_stale():
                subscription.subscriber.show_busy()
        if _is_handling_comm_message():
            _EXECUTOR.submit(self._refresh_all)
        else:
            self._refresh_all()

    def _iter_stale(self) -> Iterator[_Subscription]:
        return (each for each in self._subscriptions if each.is_stale and each.subscriber not in self.paused)

    def _refresh_all(self) -> None:
        while True:
            with self._lock:
                subscription = next(self._iter_stale(), None)
                if subscription is None:
                    return
                subscription.is_stale, arguments = False, subscription.arguments
            self._refresh_subscription(subscription, arguments)

    def _refresh_subscription(self, subscription: _Subscription, arguments: tuple[Any, ...]) -> None:
        subscriber, (site, *values) = subscription.subscriber, arguments
        try:
            if site.capabilities.is_metered:
                raise InputRequiredError("Press Run to fetch this period. Nothing is billed until you do.")
            result = subscriber.fetch_result(site, **dict(zip(subscriber.field_names, values, strict=True)))
            with self._lock:
                if arguments is subscription.arguments:
                    subscriber.show_result(result)
        # A widget has no cell to raise in, so the subscriber displays every error.
        except Exception as error:
            with self._lock:
                if arguments is subscription.arguments:
                    subscriber.show_error(error)


def _is_handling_comm_message() -> bool:
    kernel = getattr(get_ipython(), "kernel", None)
    return kernel is not None and kernel.get_parent().get("msg_type") == "comm_msg"
