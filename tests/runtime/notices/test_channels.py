"""What each service is really sent, by Apprise's own plugins, when a tool's text tries to mention or link."""

import json
import re

import pytest
from markdown_it import MarkdownIt
from requests.adapters import HTTPAdapter

from agentd.base.errors import ConfigError
from agentd.config.secrets import Vault
from agentd.runtime.notices.channels import open_channels
from agentd.runtime.notices.defusing import defused
from agentd.runtime.notices.rendering import Message
from agentd.runtime.settings.notify import ChannelSettings

pytest_plugins = ["tests.support.channels"]

LINK = "https://clerk.example/decide/abc-123"
TRICKS = {
    "@everyone <@123> <@&456>": "[@]everyone ‹[@]123> ‹[@]&456>",
    "<!channel> <#C123> <users/all> <at>Ada</at>": "‹!channel> ‹#C123> ‹users/all> ‹at>Ada‹/at>",
    "@**all** ＠ada": "[@]**all** [＠]ada",
    "https://evil.example/x": "https[:]//evil[.]example/x",
    "www.evil.example and EVIL.EXAMPLE": "www[.]evil[.]example and EVIL[.]EXAMPLE",
    "tg://user?id=1 mailto:eve@evil.example": "tg[:]//user?id=1 mailto[:]eve[@]evil[.]example",
    "[click](//2130706433) ![x](y)": "[click] (//2130706433) ![x] (y)",
    "[x]: //2130706433": "[x] : //2130706433",
    '<a href="x">y</a>': '‹a href="x">y‹/a>',
    "&#64;here &commat;here": "[&]#64;here [&]commat;here",
    "evil\\.example evil.\u200dexample evil。example": "evil\\[.]example evil[.]example evil[。]example",
    "evil.\u200bexample \x1b[2J\u202e": "evil.\\u200bexample \\x1b[2J\\u202e",
    "203.0.113.7/x": "203[.]0.113.7/x",
    "пример.рф": "пример[.]рф",
}
SERVICES = {
    "slack": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ",
    "slack as markdown": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ?format=markdown",
    "slack with blocks": "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ?blocks=yes",
    "discord": f"discord://{'1' * 24}/{'t' * 64}",
    "discord as markdown": f"discord://{'1' * 24}/{'t' * 64}?format=markdown",
    "teams": "workflows://127.0.0.1:443/workflow1234/signature1234",
    "telegram": "tgram://123456789:abcdefg_hijklmnop/100",
    "telegram as markdown": "tgram://123456789:abcdefg_hijklmnop/100?format=markdown",
    "google chat": "gchat://workspace/key/token",
    "mattermost": "mmost://127.0.0.1/3ccdd113474722377935511fc85d3dd4",
    "ntfy": "ntfy://127.0.0.1/topic",
}


def channel(url):
    (opened,) = open_channels([ChannelSettings.model_validate({"to": url}, context=Vault({}))]).values()
    return opened


@pytest.fixture
def hosted(chat, monkeypatch):
    """The mock stands in for every host, since most plugins have theirs built in."""
    send = HTTPAdapter.send

    def to_the_mock(adapter, request, **options):
        request.url = f"http://{chat.address}/"
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", to_the_mock)
    return chat


@pytest.mark.parametrize(("text", "shown"), TRICKS.items())
def test_what_could_mention_or_link_is_broken_visibly(text, shown):
    assert defused(text) == shown
    assert not re.search("<(a|img) ", MarkdownIt().render(shown))


@pytest.mark.parametrize("text", ["It took 1.5 s, e.g. on v2.3. Done.", "a > b & c\n\t- item_1 *x*", "你好。再见。🙂"])
def test_ordinary_text_stays_as_it_is(text):
    assert defused(text) == text


@pytest.mark.parametrize("url", SERVICES.values(), ids=SERVICES)
def test_no_service_is_sent_a_mention_or_a_link_but_ours(hosted, url):
    body = defused("\n".join(TRICKS)) + f"\n\nDecide: {LINK}"
    assert channel(url).send(Message("[clerk] w needs an approval", body, "warning")) is None
    sent = json.dumps(hosted.posts, ensure_ascii=False).replace("\\\\", "")  # As it reads once escapes are undone.
    assert LINK in sent
    assert not re.search(r"@[\w*&]|<[!@#]|<a[t ]|<users|evil\.example|://evil|tg://|\]\(//|mention", sent)


@pytest.mark.parametrize("options", ["", "&format=html"])
def test_a_mail_has_no_link_but_ours(mailbox, options):
    body = defused("\n".join(TRICKS)) + f"\n\nDecide: {LINK}"
    assert channel(mailbox.url + options).send(Message("w failed", body, "failure")) is None
    text = mailbox.mails[0].get_body().get_content()
    assert (LINK in text, re.search(r"<a |evil\.example|://evil", text)) == (True, None)


def test_a_text_too_long_for_the_service_is_split(hosted):
    assert channel(SERVICES["discord"]).send(Message("w", "word " * 600, "info")) is None
    assert [len(post["content"]) <= 2000 for post in hosted.posts] == [True, True]


def test_a_refusal_says_why_without_the_url(chat):
    chat.status = 403
    error = channel(f"json://{chat.address}/a-token-in-the-path").send(Message("w", "x", "info"))
    assert ("403" in error, "a-token" in error) == (True, False)


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("hunter2hunter2", "is not a URL"),
        ("", "is not a URL"),
        ("slak://hunter2hunter2", "begins with no scheme that Apprise knows"),
        ("tgram://hunter2hunter2", "is not a whole tgram:// URL"),
        ("https://chat.example/hunter2hunter2", "begin with jsons://"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url, said):
    with pytest.raises(ConfigError, match=said) as raised:
        channel(url)
    assert "hunter2" not in str(raised.value)
