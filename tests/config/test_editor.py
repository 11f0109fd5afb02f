import subprocess
import sys
import tomllib

import pytest

import rainlytics_nb as rl
from tests.logs import get_only_row, get_rows

COMMENTED = """# Our sites
tz = 'UTC'   # for now

# Money
[Goals.sale]
event = "buy"  # from the basket
currency = "GBP"

# Leads
[Goals.trial]
event = "signup"

# The blog
[sites.blog]
source = "logs"

# The shop
[sites.shop]
source = "logs"
"""


def test_saving_makes_the_file_and_open_sites_see_it_at_once(file):
    site, earlier = rl.logs("logs"), rl.logs("logs").during("2026-09-01")
    site.save_goal("joined", "signup")
    site.save_funnel("joining", "/a", "joined")
    site.with_dimension("part", path={"A": "/a"}).save_dimension("part")
    site.where(part="A").save_segment("keen", channel="Social")
    assert get_only_row(earlier.conversions("joined"), "converted") == 1
    assert get_rows(earlier.funnel("joining"), "step", "visits") == [("/a", 3), ("joined", 1)]
    assert get_rows(earlier.explore("views", by="part")) == [("Other", 6), ("A", 2)]
    assert get_only_row(earlier.segments(), "segment", "visitors") == ("keen", 1)
    assert list(tomllib.loads(file.read_text())) == ["goals", "funnels", "dimensions", "segments"]


def test_a_site_saves_for_itself_unless_told_otherwise(file):
    file.write_text(COMMENTED)
    blog, shop = rl.open("blog"), rl.open("shop")
    blog.save_goal("ours", "/a")
    blog.save_goal("everyones", "/b", all_sites=True)
    assert list(blog.saved.goals) == ["sale", "trial", "everyones", "ours"]
    assert list(shop.saved.goals) == ["sale", "trial", "everyones"]
    with pytest.raises(rl.QuestionError, match="saved for all sites"):
        blog.remove_saved("goal", "everyones")
    blog.remove_saved("goal", "everyones", all_sites=True)
    blog.remove_saved("goal", "ours")
    assert file.read_text() == COMMENTED


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_saving_keeps_comments_order_and_line_ends(file, bom, newline):
    file.write_bytes((bom + COMMENTED.replace("\n", newline)).encode())
    site = rl.open("blog")
    site.save_goal("SALE", rl.Goal(event="buy", currency="EUR"), all_sites=True)
    site.save_goal("read", "/a", all_sites=True)
    site.save_segment("uk", country="GB")
    site.remove_saved("goal", "trial", all_sites=True)
    expected = (
        COMMENTED.replace("GBP", "EUR")
        .replace('[Goals.trial]\nevent = "signup"', '[Goals.read]\npath = "/a"')
        .replace("# The shop", '[sites.blog.segments.uk]\ncountry = "GB"\n\n# The shop')
    )
    assert file.read_bytes().decode() == bom + expected.replace("\n", newline)


@pytest.mark.parametrize(
    "text",
    [
        '[sites.a]\nsource = "logs"\n[sites.a.goals]\nold = "x" # kept\n\n# also kept\n[mail]',
        '[sites.a]\nsource = "logs" # kept\ngoals = {old = "x"}\n# also kept',
        '[sites.a]\ngoals.old = "x"\nsource = "logs" # kept\n# also kept',
        'sites.a.source = "logs" # kept\nsites.a.goals.old = "x"\ntz = "UTC"\n# also kept',
        'sites = {a = {source = "logs", goals = {old = "x"}}} # kept\n# also kept',
        '[sites.a]\nsource = "logs" # kept\n[mail]\n[sites.a.goals.old]\nevent = "x"\n# also kept\n[alerts]',
    ],
)
def test_any_layout_can_be_added_to_changed_and_removed_from(file, text):
    file.write_text(text)
    site = rl.open()
    site.save_goal("new", "/n")
    site.save_goal("old", "/o")
    site.save_funnel("both", "old", "new")
    site.with_dimension("part", path={"A": "/a"}).save_dimension("part")
    site.with_dimension("part", path={"B": "/b", "A": "/a"}).save_dimension("part")
    assert [(name, str(goal)) for name, goal in site.saved.funnels["both"]] == [("old", "/o"), ("new", "/n")]
    assert [label for label, _ in site.saved.dimensions["part"].groups] == ["B", "A"]
    site.remove_saved("funnel", "both")
    site.remove_saved("goal", "new")
    assert list(site.saved.goals) == ["old"]
    assert file.read_text().count("kept") == 2


@pytest.mark.parametrize(
    "filters",
    [
        {"path": "/a\"b\\c\n\x1b\\e\x00\x7fé # '''"},
        {"country": ["gb", "FR", None], "has_event": False, "weekday": "mon"},
        {"path": []},
        {"referrer": None},
        {"path": rl.starts_with("/a", "/b"), "subject": rl.contains("%")},
        {"visit_views": rl.at_least(2), "visit_length": rl.at_most(2.5), "hour_of_day": [0, 1]},
        {"path": rl.is_not(rl.is_not(["/a", rl.contains("b")])), "referrer": rl.is_not(None)},
        {"path": ["/", None, rl.starts_with("/a"), rl.is_not("/b", "/c")]},
    ],
)
def test_every_matcher_round_trips(file, filters):
    site = rl.logs("logs")
    narrowed, grouped = (
        site.where(**filters),
        site.with_dimension(
            "part", other=None, **{name: {f"{name} é": value, f"{name} É": value} for name, value in filters.items()}
        ),
    )
    narrowed.save_segment('a "b".c')
    grouped.save_dimension("part")
    assert site.where(segment='a "b".c').scope == narrowed.scope
    assert site.saved.dimensions["part"] == grouped.scope.dimensions["part"]


def test_several_operators_on_one_dimension_all_apply(file):
    file.write_text("dimensions.depth.visit_views.Two = {at_least = 2, at_most = 2}")
    site = rl.logs("logs")
    site.where(visit_views=rl.at_least(2)).save_segment("two", visit_views=rl.at_most(2))
    assert [
        get_only_row(part.overview(), "visits") for part in (site.where(segment="two"), site.where(depth="Two"))
    ] == [3, 3]


def test_a_grouping_keeps_the_order_of_its_labels(file):
    site = rl.logs("logs")
    for labels in ({"First": rl.starts_with("/a"), "Second": "/a"}, {"Second": rl.starts_with("/a"), "First": "/a"}):
        site.with_dimension("part", path=labels).save_dimension("part")
        assert [label for label, _ in site.saved.dimensions["part"].groups] == list(labels)


def test_goals_and_steps_round_trip(file):
    site = rl.logs("logs")
    goals = rl.Goal(path="/a*", method="post", statuses=[200, 303]), rl.Goal("buy", "/", currency="KWD", minor_units=3)
    site.save_goal("buy", goals[0])
    site.save_funnel("f", *goals, rl.Goal(event="buy"), "buy")
    assert [goal for _, goal in site.saved.funnels["f"]] == [*goals, rl.Goal(event="buy"), goals[0]]


@pytest.mark.parametrize(
    ("edit", "pattern"),
    [
        (lambda site: site.remove_saved("goal", "joined"), "funnel 'joining' has 'joined' as a step"),
        (lambda site: site.remove_saved("dimension", "part"), "Nothing was changed.*segments.keen.part"),
        (lambda site: site.remove_saved("segment", "kean"), "Did you mean 'keen'"),
        (lambda site: site.remove_saved("goals", "joined"), "Did you mean 'goal'"),
        (lambda site: site.save_goal("/thanks", "sale"), "The name comes first"),
        (lambda site: site.save_segment("empty"), "needs a filter"),
        (lambda site: site.where(rendered_only=True).save_segment("x", country="GB"), "rendered_only"),
        (lambda site: site.with_dimension("part", path={"B": "/b"}).save_segment("x", part="B"), "save_dimension"),
        (lambda site: site.save_dimension("prat"), "Did you mean 'part'"),
        (lambda site: site.where(segment="kean"), "Did you mean 'keen'"),
        (lambda site: site.funnel("joinin"), "Did you mean 'joining'"),
        (lambda site: rl.logs("logs", config=False).save_goal("a", "b"), "config=False"),
    ],
)
def test_a_rejected_edit_leaves_the_file_unchanged(file, edit, pattern):
    text = (
        'goals.joined = "x"\nfunnels.joining = ["/", "joined"]\ndimensions.part.path.A = "/"\nsegments.keen.part = "A"'
    )
    file.write_text(text)
    with pytest.raises(rl.QuestionError, match=pattern):
        edit(rl.logs("logs"))
    assert file.read_text() == text


def start_python(code):
    return subprocess.Popen([sys.executable, "-c", f"import os, rainlytics_nb as rl\nsite = rl.logs('logs')\n{code}"])


def test_two_processes_lose_none_of_each_others_goals(file):
    start_together = "open('{}', 'w').close()\nwhile not all(map(os.path.exists, 'ab')): pass\n"
    savers = [
        start_python(f"{start_together.format(name)}for n in range(25): site.save_goal(f'{name}{{n}}', 'x')")
        for name in "ab"
    ]
    assert [saver.wait(120) for saver in savers] == [0, 0]
    assert len(rl.logs("logs").saved.goals) == 50


def test_a_crash_while_saving_leaves_the_file_whole_and_unlocked(file):
    file.write_text(COMMENTED)
    assert start_python("os.fsync = lambda _: os._exit(9)\nsite.save_goal('lost', 'x')").wait(120) == 9
    assert file.read_text() == COMMENTED
    (site := rl.logs("logs")).save_goal("next", "x")
    assert list(site.saved.goals) == ["sale", "trial", "next"]
