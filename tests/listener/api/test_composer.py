from contextlib import suppress
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentd.listener.api.composer import Address, Grammar, Say, Start
from agentd.runtime.access import Denied
from tests.support import fuzzing

VALUES = {"model": "m1", "tokens": "107", "task": "t1", "conversation": "c1", "agent": "bot", "principal": 'ann "a" b'}
GRAMMAR = Grammar(["new"], ["ship", "news", "new"], VALUES)


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        ("$model, $tokens $task $conversation", Say("m1, 107 t1 c1")),
        ("$5 $HOME $models a$model $$model", Say("$5 $HOME $models a$model $$model")),
        ("//etc/hosts of $agent", Say("/etc/hosts of bot")),
        ("```\nimage: app:$model\n```\n$model", Say("```\nimage: app:$model\n```\nm1")),
        ("~~~\n$model\n~~~ `$task` ``a`$task`` $task", Say("~~~\n$model\n~~~ `$task` ``a`$task`` t1")),
        ("````\n```\n$model\n````\n```open $task", Say("````\n```\n$model\n````\n```open $task")),
        (r"\$model is $model, \$HOME", Say(r"$model is m1, \$HOME")),
        ("# A heading", Say("# A heading")),
        (" #1 and\n/more", Say(" #1 and\n/more")),
        ("#t1", Address("t1", "")),
        ("#$task two\nlines", Address("t1", "two\nlines")),
        ("/ship", Start("ship", {}, {})),
        ("/ship n=1.10 m='10' e= l=[1]", Start("ship", {"m": "10", "e": ""}, {"n": "1.10", "l": "[1]"})),
        (r'/ship a="x \"y\"" b=it=s c=$principal', Start("ship", {"a": 'x "y"'}, {"b": "it=s", "c": 'ann "a" b'})),
        ('/ship {"n": $tokens, "by": "$principal"}', Start("ship", {"n": 107, "by": 'ann "a" b'}, {})),
    ],
)
def test_a_line_is_read(line, meaning):
    assert (type(read := GRAMMAR.read(line)), read) == (type(meaning), meaning)


@pytest.mark.parametrize(
    ("line", "meaning"),
    [
        (r"app:$model \$task", Say(r"app:$model \$task")),
        ("// a comment", Say("// a comment")),
        ("/usr/bin/x: not found", Say("/usr/bin/x: not found")),
        ("/* one\ntwo */", Say("/* one\ntwo */")),
        ("/ship tag=$model", Start("ship", {}, {"tag": "$model"})),
    ],
)
def test_pasted_text_is_sent_as_it_is(line, meaning):
    read = replace(GRAMMAR, is_pasted=True).read(line)
    assert (type(read), read) == (type(meaning), meaning)


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("/shp", "Did you mean '/ship'"),
        ("/", "start with //"),
        ("/new one", "takes nothing"),
        ("/ship now", "'now' is not key=value"),
        ('/ship a="open', "is not key=value"),
        ("/ship a=1 a='2'", "given twice"),
        ("/ship {a: 1}", "JSON is malformed"),
    ],
)
def test_a_mistake_gets_a_hint(line, hint):
    with pytest.raises(Denied, match=hint):
        GRAMMAR.read(line)


@given(
    st.sampled_from(["", "/", "#", "/ship ", "/ship {"]),
    fuzzing.texts("a=", "=", '"', "'", "\\", "`", "```", "$", "$model", '"n":', "}", "/", "#"),
    st.booleans(),
)
def test_any_line_is_read_or_refused(start, rest, is_pasted):
    with suppress(Denied):
        assert isinstance(replace(GRAMMAR, is_pasted=is_pasted).read(start + rest), Say | Address | Start)
