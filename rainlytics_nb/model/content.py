"""The categories of `content()`. Each is a threshold on a page's measures, not a judgement of its quality."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import ceil

import numpy as np
import pandas as pd

MIN_VIEWS, MIN_READINGS, MIN_VISITS = 20, 10, 20
#: With fewer pages than this, a quartile would hold at most one page.
MIN_PAGES = 8


@dataclass(frozen=True)
class Eligibility:
    """Which pages a category considers, and how many of them it requires."""

    #: A page's minimum value for each measure.
    minimums: Mapping[str, int]
    description: str
    min_page_count: int = 1

    def filter_pages(self, pages: pd.DataFrame) -> pd.DataFrame:
        masks = [pages[name].to_numpy() >= minimum for name, minimum in self.minimums.items()]
        return pages[np.logical_and.reduce(masks)]


@dataclass(frozen=True)
class ContentCategory:
    name: str
    eligibility: Eligibility
    #: Takes the eligible pages. Returns a mask of those in the category, and a description of the threshold.
    select_pages: Callable[[pd.DataFrame], tuple[pd.Series, str]]
    #: The measure that is shown for each page, and by which pages are sorted.
    measure_name: str
    ascending: bool = False


def _select_quartile(values: pd.Series, top: bool) -> tuple[pd.Series, float]:
    """Return a mask of the top or bottom nearest-rank quartile, and its boundary. The median is in neither."""
    sorted_values = values.sort_values()
    low, median, high = (sorted_values.iloc[ceil(len(values) * share) - 1] for share in (0.25, 0.5, 0.75))
    if top:
        mask = (values >= high) & (values > median)
        return mask, values[mask].min()
    mask = (values <= low) & (values < median)
    return mask, values[mask].max()


def _build_engagement_category(name: str, *, top_views: bool, top_engagement: bool) -> ContentCategory:
    def select_pages(pages: pd.DataFrame) -> tuple[pd.Series, str]:
        views_mask, views = _select_quartile(pages["views"], top_views)
        engagement_mask, percent = _select_quartile(pages["engaged_percent"], top_engagement)
        signs = {True: "≥", False: "≤"}
        threshold = f"views {signs[top_views]} {views:,.0f} and engaged {signs[top_engagement]} {percent:.1f}%"
        return views_mask & engagement_mask, threshold

    return ContentCategory(name, _HAS_READINGS, select_pages, "engaged_percent", ascending=not top_engagement)


def _select_falling(pages: pd.DataFrame) -> tuple[pd.Series, str]:
    return 3 * pages["views"] <= 2 * pages["views_previous"], f"down by a third or more, from ≥ {MIN_VIEWS} views"


def _select_rising(pages: pd.DataFrame) -> tuple[pd.Series, str]:
    return 2 * pages["views"] >= 3 * pages["views_previous"], f"up by half or more, to ≥ {MIN_VIEWS} views"


def _select_search_traffic(pages: pd.DataFrame) -> tuple[pd.Series, str]:
    return pages["search_percent"] >= 50, f"half or more of ≥ {MIN_VIEWS} views from search engines"


def _select_converting(pages: pd.DataFrame) -> tuple[pd.Series, str]:
    mask, percent = _select_quartile(pages["converted_percent"], top=True)
    return mask, f"a custom event in ≥ {percent:.1f}% of ≥ {MIN_VISITS} visits"


_HAS_VIEWS = Eligibility({"views": MIN_VIEWS}, f"{MIN_VIEWS} views")
_HAS_PREVIOUS_VIEWS = Eligibility({"views_previous": MIN_VIEWS}, f"{MIN_VIEWS} earlier views")
_HAS_VISITS = Eligibility({"visits": MIN_VISITS}, f"{MIN_VISITS} visits", MIN_PAGES)
_HAS_READINGS = Eligibility(
    {"views": MIN_VIEWS, "readings": MIN_READINGS}, f"{MIN_VIEWS} views and {MIN_READINGS} readings", MIN_PAGES
)
CATEGORIES = (
    _build_engagement_category("Many views, little engagement", top_views=True, top_engagement=False),
    _build_engagement_category("Many views, much engagement", top_views=True, top_engagement=True),
    _build_engagement_category("Few views, much engagement", top_views=False, top_engagement=True),
    ContentCategory("Falling", _HAS_PREVIOUS_VIEWS, _select_falling, "views_change", ascending=True),
    ContentCategory("Rising", _HAS_VIEWS, _select_rising, "views_change"),
    ContentCategory("Arrives from search", _HAS_VIEWS, _select_search_traffic, "search_percent"),
    ContentCategory("Converts", _HAS_VISITS, _select_converting, "converted_percent"),
)
