"""Maps referrer hosts to channels."""

import re
from collections.abc import Iterable

DIRECT = "Direct"
REFERRAL = "Referral"

# The first match is used. A host matches all its subdomains, or only www., m. and search. if it starts with "=".
# A final ".*" matches .com and any country's domain. An Android app's referrer is its package name.
CHANNEL_HOSTS = {
    "AI assistants": """
        chatgpt.com chat.openai.com claude.ai perplexity.ai gemini.google.com bard.google.com
        notebooklm.google.com aistudio.google.com copilot.microsoft.com copilot.com copilot.cloud.microsoft
        chat.deepseek.com chat.mistral.ai grok.com meta.ai poe.com you.com phind.com duck.ai pi.ai kimi.com
        chat.qwen.ai doubao.com com.openai.chatgpt com.anthropic.claude ai.perplexity.app.android
        com.google.android.apps.bard com.microsoft.copilot""",
    "Email": """
        mail.google.com inbox.google.com outlook.com outlook.live.com mail.live.com outlook.office.com
        outlook.office365.com outlook.cloud.microsoft mail.yahoo.* mail.aol.com mail.proton.me
        mail.protonmail.com app.fastmail.com mail.zoho.* app.hey.com mail.superhuman.com mail.yandex.*
        e.mail.ru mail.qq.com mail.163.com mail.126.com mail.naver.com mail.daum.net navigator.gmx.net
        deref-gmx.net deref-gmx.com navigator.web.de deref-web.de deref-mail.com email.t-online.de
        email.seznam.cz app.tuta.com list-manage.com com.google.android.gm com.google.android.gm.lite
        com.microsoft.office.outlook com.yahoo.mobile.client.android.mail ch.protonmail.android
        com.samsung.android.email.provider""",
    "Workplace apps": """
        slack.com slack-redir.net teams.microsoft.com teams.live.com teams.cloud.microsoft
        teams.cdn.office.net teams.public.onecdn.static.microsoft chat.google.com sharepoint.com notion.so
        atlassian.net trello.com app.asana.com linear.app monday.com app.clickup.com basecamp.com
        airtable.com miro.com zoom.us zulipchat.com com.slack com.microsoft.teams notion.id""",
    "Social": """
        facebook.com fb.com fb.me messenger.com instagram.com threads.net threads.com t.co twitter.com x.com
        linkedin.com lnkd.in reddit.com redd.it news.ycombinator.com lobste.rs youtube.com youtu.be
        tiktok.com pinterest.* pin.it bsky.app mastodon.social mastodon.online fosstodon.org hachyderm.io
        tumblr.com snapchat.com quora.com discord.com discordapp.com t.me telegram.org whatsapp.com wa.me
        l.wl.co vk.com ok.ru weibo.com weibo.cn zhihu.com line.me xing.com twitch.tv nextdoor.com
        com.facebook.katana com.facebook.orca com.instagram.android com.twitter.android com.linkedin.android
        com.reddit.frontpage com.google.android.youtube com.zhiliaoapp.musically com.pinterest
        org.telegram.messenger com.whatsapp com.discord xyz.blueskyweb.app org.joinmastodon.android""",
    "Organic search": """
        =google.* images.google.* bing.com duckduckgo.com =yahoo.* search.yahoo.* =yandex.* =ya.ru =baidu.com
        ecosia.org search.brave.com kagi.com startpage.com qwant.com mojeek.com search.naver.com
        search.daum.net =seznam.cz sogou.com =so.com =sm.cn =ask.com search.aol.com swisscows.com
        petalsearch.com coccoc.com com.google.android.googlequicksearchbox com.microsoft.bing
        com.duckduckgo.mobile.android com.ecosia.android""",
}
CHANNELS = (DIRECT, *CHANNEL_HOSTS, REFERRAL)


def build_hosts_pattern(hosts: Iterable[str]) -> str:
    """Build a regular expression that matches `hosts` on whole domain labels."""
    country = r"\.(?:com|(?:com?\.)?[a-z]{2})"
    with_subdomains: list[str] = []
    without_subdomains: list[str] = []
    for host in hosts:
        pattern = re.escape(host.removeprefix("=").removesuffix(".*")) + (country if host.endswith(".*") else "")
        (without_subdomains if host.startswith("=") else with_subdomains).append(pattern)
    branches = {r"(?:\A|\.)": with_subdomains, r"\A(?:www\.|m\.|search\.)?": without_subdomains}
    return "|".join(rf"{start}(?:{'|'.join(patterns)})\z" for start, patterns in branches.items() if patterns)
