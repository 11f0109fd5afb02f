"""Patterns that classify user agents, and crawler identification. In each list, the first match is used."""

import json
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
lazy from importlib.metadata import distribution

BOT_WORDS = "bot|crawl|spider|slurp"
# Lower case. The manufacturer Cubot also appears outside the model name, in in-app browsers.
PHONE_MODEL = r"android[^;)]*;(?: ?[a-z]{2}[-_][a-z]{2};)?[^;)/]*|cubot"
BROWSER_FORMAT = r"(?s)\A(?:Mozilla|Opera)/.*(?:AppleWebKit/|Gecko/|Trident/|MSIE |Presto/)"
# Lower case. These are rare in browsers, so few user agents are tested against the complete crawler list.
CRAWLER_HINTS = r"https?:|www\.|@|headless|compatible"

_SPACE = "(?:%20| )"
BROWSERS = (
    ("Edge", "edg(?:e|a|ios)?/"),
    ("Opera", f"(?:opr|opera|opios)/|opera{_SPACE}mini/"),
    ("Samsung Internet", "samsungbrowser/"),
    ("Firefox", "(?:firefox|fxios)/"),
    ("Chrome family", "(?:chrome|crios|chromium)/"),
    ("Safari family", "safari/"),
)
OPERATING_SYSTEMS = (
    ("iOS", "iphone|ipad|ipod"),
    ("Windows", "windows"),
    ("Android", "android"),
    ("ChromeOS", r"\bcros\b"),
    ("macOS", "macintosh"),
    ("Linux", "linux|x11"),
)
_MOBILE_DEVICES = (
    ("Tablet", "ipad|tablet|kindle|silk/|playbook"),
    ("Mobile", f"mobile|iphone|ipod|windows{_SPACE}phone|blackberry|bb10"),
    ("Tablet", "android"),
)
RAINLYTICS_DEVICES = (*_MOBILE_DEVICES, ("Desktop", f"windows{_SPACE}nt|macintosh|x11|cros|linux"))
DEVICES = (
    ("Other", r"smart-?tv|android ?tv|googletv|hbbtv|bravia|crkey|\baft[a-z]+ build|xbox|playstation"),
    # Internet Explorer sent this token on any PC with pen support.
    ("Desktop", "tablet pc"),
    *_MOBILE_DEVICES,
    ("Desktop", r"windows nt|macintosh|x11|\bcros\b|linux"),
)

# On the crawler list, but sent by people: an Android 15 build number, and Facebook's in-app browser.
_FALSE_POSITIVES = (r"AP3A\.240617\.008", "MetaIAB Facebook")
_TRAINING, _ANSWERING = "AI training", "AI answering"


class CrawlerPatterns(NamedTuple):
    """Regular expressions for the crawler list, without the entries that BOT_WORDS already matches."""

    complete: str
    #: Only the entries that match BROWSER_FORMAT and not CRAWLER_HINTS. The complete pattern is slow on Athena.
    browser_like: str


class Crawler(NamedTuple):
    name: str
    kind: str
    #: Set for AI companies only.
    company: str | None = None


class _Company(NamedTuple):
    training_agents: str
    answering_agents: str
    #: The referrer hosts of its assistant.
    hosts: str = ""


_AI_COMPANIES = {
    "OpenAI": _Company("GPTBot", "ChatGPT-User OAI-SearchBot", "chatgpt.com chat.openai.com com.openai.chatgpt"),
    "Anthropic": _Company(
        "ClaudeBot anthropic-ai", "Claude-User Claude-SearchBot Claude-Web", "claude.ai com.anthropic.claude"
    ),
    "Perplexity": _Company("", "PerplexityBot Perplexity-User", "perplexity.ai ai.perplexity.app.android"),
    "Google": _Company(
        "Google-Extended Google-CloudVertexBot",
        "Gemini-Deep-Research Google-NotebookLM",
        "gemini.google.com bard.google.com notebooklm.google.com aistudio.google.com com.google.android.apps.bard",
    ),
    "Meta": _Company("meta-externalagent FacebookBot", "meta-externalfetcher meta-webindexer", "meta.ai"),
    "Microsoft": _Company("", "", "copilot.microsoft.com copilot.com copilot.cloud.microsoft com.microsoft.copilot"),
    "Mistral": _Company("", "MistralAI-User", "chat.mistral.ai"),
    "DuckDuckGo": _Company("", "DuckAssistBot", "duck.ai"),
    "DeepSeek": _Company("DeepSeekBot", "", "chat.deepseek.com"),
    "ByteDance": _Company("Bytespider", "", "doubao.com"),
    "You.com": _Company("", "YouBot", "you.com"),
    "Amazon": _Company("Amazonbot", "Amzn-User Amzn-SearchBot"),
    "Apple": _Company("Applebot-Extended", ""),
    "Common Crawl": _Company("CCBot", ""),
}
_KIND_BY_TAG = {
    "ai-crawler": _TRAINING,
    "search-engine": "search",
    "monitoring": "monitor",
    "social-preview": "link preview",
}
# Real user agents are far shorter, and some of the list's patterns are slow on long text.
_MAX_AGENT_LENGTH = 600


@cache
def _load_crawler_list() -> list[dict[str, Any]]:
    # Importing the package would read the file in the locale's encoding, which fails on Japanese or Chinese Windows.
    path = distribution("crawler-user-agents").locate_file("crawleruseragents/crawler-user-agents.json")
    return json.loads(Path(str(path)).read_bytes())


@cache
def _compile_crawler_list() -> list[tuple[re.Pattern[str], list[str]]]:
    return [(re.compile(crawler["pattern"]), crawler.get("tags", [])) for crawler in _load_crawler_list()]


@cache
def get_crawler_patterns() -> CrawlerPatterns:
    def is_browser_like(agent: str) -> bool:
        return bool(re.search(BROWSER_FORMAT, agent)) and not re.search(f"{BOT_WORDS}|{CRAWLER_HINTS}", agent.lower())

    crawlers = [
        (crawler["pattern"], crawler["instances"])
        for crawler in _load_crawler_list()
        if crawler["pattern"] not in _FALSE_POSITIVES
        and not re.fullmatch(f"[^|]*(?:{BOT_WORDS})[^|]*", crawler["pattern"].lower())
    ]
    return CrawlerPatterns(
        "|".join(pattern for pattern, _ in crawlers),
        "|".join(pattern for pattern, examples in crawlers if not examples or any(map(is_browser_like, examples))),
    )


@lru_cache(maxsize=20_000)
def identify_crawler(agent: str) -> Crawler:
    """Return the crawler that `agent` claims to be. The claim is not verified."""
    agent = agent[:_MAX_AGENT_LENGTH]
    for company_name, company in _AI_COMPANIES.items():
        for kind, names in ((_TRAINING, company.training_agents), (_ANSWERING, company.answering_agents)):
            if name := next((name for name in names.split() if name.lower() in agent.lower()), None):
                return Crawler(name, kind, company_name)
    if matches := [(match, tags) for pattern, tags in _compile_crawler_list() if (match := pattern.search(agent))]:
        # A user agent gives its own name before the names of crawlers that it resembles.
        match, tags = min(matches, key=lambda candidate: (candidate[0].start(), -len(candidate[0][0])))
        name = re.split(r"[/(;]", match[0].strip(" /(;"))[0].strip()
        kind = next((kind for tag, kind in _KIND_BY_TAG.items() if tag in tags), "tool")
        return Crawler(name, _ANSWERING if kind == _TRAINING and re.search("(?i)user|search|assist", name) else kind)
    match = re.search(rf"(?i)(?<![\w.-])[\w.-]*?(?:{BOT_WORDS})[\w-]*", agent)
    return Crawler(match[0] if match else "(no agent)" if agent == "-" else agent.split("/")[0], "tool")


def get_ai_company(host: str) -> str:
    """Return the company whose assistant is at the referrer `host`, or `host` if it is unknown."""
    for name, company in _AI_COMPANIES.items():
        if any(f".{host}".endswith(f".{assistant_host}") for assistant_host in company.hosts.split()):
            return name
    return host
