import re
from pathlib import Path

import pytest

import rainlytics_nb as rl
from rainlytics_nb.config import ConfigFile
from rainlytics_nb.config.definitions import Annotation, load_definitions
from rainlytics_nb.config.settings import SettingKeywords, Settings
from tests.logs import get_only_row, to_epoch_ms

DOCS = Path(__file__).parents[2] / "docs"
FULL_CONFIG = """version = 1
tz = "Europe/London"
now = 2026-12-01

[goals.sale]
event = "buy"

[[annotations]]
date = 2026-09-01
end = 2026-09-02
label = "Launch"

[sites.blog]
source = "logs"
week_starts_on = "sunday"
segments.deep = {visit_views = {at_least = 2}}

[[sites.blog.annotations]]
date = 2026-08-01T10:30:00Z
label = "Outage"
"""


def test_keywords_override_the_site_which_overrides_the_top_level(file):
    file.write_text('tz = "Asia/Tokyo"\n[sites.a]\nsource = "logs"\ntz = "Europe/Paris"\n[sites.b]\nsource = "logs"')
    sites = rl.logs("logs"), rl.open("b"), rl.open("a"), rl.open("a", tz="Etc/GMT+1"), rl.logs("logs", config=False)
    zones = [str(site.period.calendar.zone) for site in sites]
    assert zones == ["Asia/Tokyo", "Asia/Tokyo", "Europe/Paris", "Etc/GMT+1", "UTC"]


def test_the_nearest_file_is_used_and_its_paths_start_from_it(file, monkeypatch):
    file.write_text('cache = "kept"\n[sites.blog]\nsource = ["logs/*"]\nignore_paths = "/a"')
    (deep := file.parent / "notebooks/2026").mkdir(parents=True)
    monkeypatch.chdir(deep)
    assert get_only_row(rl.open().overview(), "views") == 6
    assert any((file.parent / "kept").iterdir())
    (deep / "rainlytics.toml").touch()
    with pytest.raises(rl.QuestionError, match="has no sites"):
        rl.open()


def test_fields_name_the_columns_of_text_with_no_header(file):
    Path("bare.log").write_text("2026-09-01\t10:00:00\tGET\t/a\t200\ttext/html\n")
    fields = ["date", "time", "cs-method", "cs-uri-stem", "sc-status", "sc-content-type"]
    file.write_text(f'[sites.a]\nsource = "bare.log"\nfields = {fields}')
    assert get_only_row(rl.open().pageviews(), "path", "views") == ("/a", 1)


def test_a_sites_names_replace_those_for_all_sites(file):
    file.write_text('goals = {a = "x", b = "y"}\n[sites.one]\nsource = "logs"\ngoals = {A = "z", c = "/c"}')
    assert {name: str(goal) for name, goal in rl.open().saved.goals.items()} == {"a": "z", "b": "y", "c": "/c"}
    assert list(rl.logs("logs").saved.goals) == ["a", "b"]


def test_annotations_are_in_the_sites_time_zone_and_include_their_last_day(file):
    file.write_text(FULL_CONFIG)
    assert rl.open().saved.annotations == (
        Annotation("Outage", to_epoch_ms("2026-08-01 10:30")),
        Annotation("Launch", to_epoch_ms("2026-08-31 23:00"), to_epoch_ms("2026-09-02 23:00")),
    )


def test_alerts_and_mail_are_returned_unparsed(file):
    file.write_text('[mail]\nHost = "localhost"\n[sites.a.alerts.quiet]\nbelow = 1')
    config = ConfigFile(file, "a").load()
    assert (config.get_sections("mail")[0].value, config.get_entries("alerts")["quiet"].value) == (
        {"Host": "localhost"},
        {"below": 1},
    )


def test_counting_settings_can_be_left_to_the_keywords(file):
    file.write_text('tz = "Asia/Tokyo"\ncache = false\ngoals.a = "x"')
    settings = Settings.from_keywords({}, counts_by_file=False)
    assert (str(settings.tz), settings.cache, list(load_definitions(settings).goals)) == ("UTC", None, ["a"])


@pytest.mark.parametrize(
    "variant",
    [
        FULL_CONFIG.replace("\n", "\r\n"),
        f"\ufeff{FULL_CONFIG}",
        re.sub(r"\b(tz|goals|event|sites|source|label|visit_views|at_least)\b", lambda m: m[0].upper(), FULL_CONFIG),
        re.sub(r"= (2026\S+)", r'= "\1"', FULL_CONFIG),
    ],
    ids=["crlf", "mark", "case", "quoted dates"],
)  # fmt: skip
def test_the_file_parses_equally_however_it_was_saved(file, variant):
    read = []
    for text in (FULL_CONFIG, variant):
        file.write_bytes(text.encode())
        settings = Settings.from_keywords({"config": ConfigFile(file, "blog")})
        read.append((settings, load_definitions(settings)))
    assert variant != FULL_CONFIG
    assert read[0] == read[1]


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("ignore_path = []", "ignore_path: .* Did you mean 'ignore_paths'"),
        ("[goal.a]", "goal: .* Did you mean 'goals'"),
        ('[sites.a]\nsorce = "x"', "sites.a.sorce: .* Did you mean 'source'"),
        ('[goals.a]\nevnt = "x"', "goals.a.evnt: .* Did you mean 'event'"),
        ('[sites.a.segments."u k"]\ncontry = "x"', "sites.a.segments.\"u k\".contry: .* Did you mean 'country'"),
        ('segments.a.path = {start_with = "/"}', "segments.a.path.start_with: .* Did you mean 'starts_with'"),
        ('segments.a.visit_views = "many"', "segments.a.visit_views: .*many"),
        ('tz = "Europe/Londn"', "tz: .* Did you mean 'Europe/London'"),
        ('tz = "UTC"\nTZ = "UTC"', "TZ: .*'tz'"),
        ('progress = "no"', "progress: .* true or false"),
        ('cache = "false"', "cache: .*true or false"),
        ('now = "soon"', "now: .*soon"),
        ('goals = ["a"]', "goals: .*table"),
        ("goals.a = {event = 3}", "goals.a: .*event"),
        ('goals.a = {path = "/", statuses = 2.5}', "goals.a: .*statuses"),
        ('funnels.a = ["/a", 3]', r"funnels.a\[2\]: .*table"),
        ('funnels.a = ["/a"]', "funnels.a: .*2"),
        ('dimensions.country.path.A = "/"', "dimensions.country: .*'country'"),
        ('dimensions.a.b.X = "x"\ndimensions.b.a.X = "x"', "dimensions.a: .*a -> b"),
        ('annotations = [{date = "01/02/2026", label = "x"}]', r"annotations\[1\].date: .*01/02/2026"),
        ('annotations = [{date = "today", label = "x"}]', r"annotations\[1\].date: .*fixed date"),
        ('annotations = [{date = 2026-02-02, end = 2026-01-01, label = "x"}]', r"annotations\[1\].end: .*2026"),
        ("[[annotations]]\ndate = 2026-02-02", r"annotations\[1\]: .*'label'"),
        ('source = "logs"', r"source: .* \[sites.main\]"),
        ('sites.a = {source = "logs", budget = 1}', "sites.a.budget: .*athena or S3"),
        ('sites.a = {source = "athena", budget = "1"}', "sites.a.budget: .*number"),
        ("version = 2\nnovelty = 1", "version: The file has format 2.* Upgrade"),
        ("\ntz = Europe/London", "tz: .*TOML.* line 2"),
        ('[sites.a]\nsource = "C:\\logs"', "source: .*TOML.* single quotes"),
    ],
)
def test_an_error_names_the_file_and_the_key(file, text, pattern):
    file.write_text(text)
    with pytest.raises(rl.QuestionError, match=f"{re.escape(str(file))}, {pattern}"):
        rl.logs("logs")


@pytest.mark.parametrize(
    "line", ['secret = "hunter2"', "secret = hunter2", 'secret = ["hunter2"]', 'secrt = "hunter2"']
)
def test_a_secret_is_neither_taken_from_the_file_nor_repeated(file, line):
    file.write_text(line)
    with pytest.raises(rl.QuestionError, match=r"secre?t: ") as raised:
        rl.logs("logs")
    assert "hunter2" not in str(raised.value)


def test_open_names_what_is_missing(file):
    with pytest.raises(rl.QuestionError, match=r"There is no rainlytics\.toml in"):
        rl.open()
    with pytest.raises(rl.QuestionError, match=r"no file at .*other\.toml"):
        rl.logs("logs", config="other.toml")
    file.write_text('[sites.blog]\nsource = "logs"\n[sites.shop]')
    for name, pattern in {None: "several sites", "blgo": "Did you mean 'blog'", "shop": "no source"}.items():
        with pytest.raises(rl.QuestionError, match=pattern):
            rl.open(name)
    file.write_text('tz = "UTC"', encoding="utf-16")
    with pytest.raises(rl.QuestionError, match="Save it again as UTF-8"):
        rl.open()


@pytest.mark.parametrize("page", ["settings.md", "goals.md"])
def test_the_documented_files_load(file, page):
    examples = re.findall(r"```toml\n(.*?)```", (DOCS / page).read_text(), flags=re.DOTALL)
    assert examples
    for example in examples:
        file.write_text(example)
        for site in (None, *ConfigFile(file).load().sites):
            load_definitions(Settings.from_keywords({"config": ConfigFile(file, site)}))


def test_every_setting_is_documented():
    documented = re.findall(r"^\| `(\w+)` \|", (DOCS / "settings.md").read_text(), flags=re.MULTILINE)
    assert set(SettingKeywords.__annotations__) <= set(documented)
