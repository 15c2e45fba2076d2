"""Making a tool's or a model's text harmless in a chat or a mail.

Apprise escapes markup for some services and not for others, and each service finds addresses in plain text by its own
rules. So what could mention or link is broken here, visibly, as security reports do it: `bob[@]example[.]com`.
"""

import re
from collections.abc import Container

from agentd.base.exact import visible
from agentd.base.patterns import lazy_pattern
from agentd.base.text import well_formed

_STYLING = lazy_pattern("[\u200c\u200d\ufe0e\ufe0f\r]")
"""These only shape emoji and letters, or end a line. Any other invisible character is spelt out."""
_BRACKETED = lazy_pattern(
    r"""
      [@\uff20]                                         # @everyone, <@U123>, @**name**, a mail address
    | \.(?=[^\W\d_]{2})                                 # the dots of a host name
    | (?<=[a-z0-9])[\u3002\uff0e\uff61](?=[a-z]{2})     # what a browser takes for such a dot
    | (?<=\d)\.(?=\d{1,3}\.\d{1,3}\.\d)                 # an IP address
    | :(?=\\?/\\?/)                                     # a URL
    | (?<=mailto):|(?<=\btel):|(?<=\bsms):|(?<=\bxmpp):
    | &(?=\#?\w{1,32};)                                 # an entity, which Markdown would turn into any of these
    """,
    re.VERBOSE | re.IGNORECASE,
)
_WORD = lazy_pattern(r"\S+")
_PUNCTUATION = "\"'`(),.:;?!"
_LINK_TARGET = lazy_pattern(r"\](?=[(:])")
_NOT_A_TAG = "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}"
"""Stands for `<`, which opens a mention or a link in Slack, Discord, Teams, Google Chat and HTML."""


def defused(text: str, spared: Container[str] = ()) -> str:
    """The `spared` words stay whole, with any punctuation around them."""

    def bracketed(word: re.Match[str]) -> str:
        return word[0] if word[0].strip(_PUNCTUATION) in spared else _BRACKETED.sub(r"[\g<0>]", word[0])

    text = visible(_STYLING.sub("", well_formed(text).replace("\xa0", " ")))
    return _LINK_TARGET.sub("] ", _WORD.sub(bracketed, text)).replace("<", _NOT_A_TAG)


def words_of(text: str) -> set[str]:
    """In the form in which `defused` spares them."""
    return {word.strip(_PUNCTUATION) for word in text.split()}
