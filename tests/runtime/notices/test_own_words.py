"""A message breaks a stranger's links, and leaves the words of agentd and of the operator whole."""

import re

import pytest
from hypothesis import given

from agentd.runtime.notices.defusing import defused
from agentd.testing import Call
from tests.support import fuzzing
from tests.support.durable import agent, chain

pytest_plugins = "tests.support.durable", "tests.support.channels"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('Allow bank.pay? See ("bank.pay").', 'Allow bank.pay? See ("bank.pay").'),
        ("bank.pay/x bank.pay.example a@bank.pay", "bank[.]pay/x bank[.]pay[.]example a[@]bank[.]pay"),
        ("https://bank.pay [x](bank.pay)", "https[:]//bank[.]pay [x] (bank[.]pay)"),
    ],
)
def test_only_a_whole_word_is_spared(text, shown):
    assert defused(text, {"bank.pay"}) == shown


@pytest.mark.slow
def test_a_question_keeps_what_the_operator_wrote_and_not_what_was_filled_in(site, chat):
    ask = {"kind": "human", "question": "Post report.md to https://wiki.example/new for {{steps.s1.output}}?"}
    site.configure(chain("w", {"kind": "template", "text": "evil.example"}, ask, start="once"), notify=chat.url)
    site.job("--store.kind", "file")
    assert chat.posts[0]["message"].startswith("Post report.md to https://wiki.example/new for evil[.]example?")


@pytest.mark.slow
def test_so_does_a_failure(site, chat):
    site.configure(chain("w", {"kind": "fail", "message": "report.md is missing"}, start="once"), notify=chat.url)
    site.job()
    assert chat.posts[0]["message"].startswith("step s1: report.md is missing")


@pytest.mark.slow
def test_a_call_is_shown_by_its_tools_name_and_with_its_lines(site, model, chat):
    site.with_bank()
    rules = [{"tool": "bank.pay", "then": "ask", "reason": "See policy.md."}]
    site.configure(chain("w", agent("Pay."), start="once"), notify=chat.url, agent={"rules": rules})
    site.job("--store.kind", "file", "--intelligence", model([Call("bank__pay", {"what": "rent\nevil.example"})]).url)
    assert chat.posts[0]["message"].startswith("Allow bank.pay?\nSee policy.md.\nwhat: rent\n│ evil[.]example\n")


@given(fuzzing.texts("evil", ".", "com", "@", "https", ":", "//", "<", "]", "(", "&", "#64;", "\u200d", "\ud83d"))
def test_no_text_keeps_a_mention_or_a_link(text):
    assert not re.search(r"<|://|\]\(|\.com|&#64;|@(?!\])", defused(text).encode().decode())
