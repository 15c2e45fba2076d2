import re

from hypothesis import given
from hypothesis import strategies as st

from agentd.base.outcomes import Tool
from agentd.workflow.agent.names import name_tools

IDENTITIES = st.tuples(st.text("ab_é", min_size=1, max_size=70), st.text("ab_. /", max_size=70))


def named(*identities):
    tools = name_tools([Tool(server, name, "", {}) for server, name in identities])
    return {name: (tool.server, tool.name) for name, tool in tools.items()}


def test_a_name_that_fits_is_server_and_tool():
    assert list(named(("git", "create_issue"), ("lab", "create_issue"))) == ["git__create_issue", "lab__create_issue"]


@given(st.lists(IDENTITIES, unique=True))
def test_every_tool_gets_a_legal_name_of_its_own_whatever_the_order(identities):
    names = named(*identities)
    assert sorted(names.values()) == sorted(identities)
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in names)
    assert named(*reversed(identities)) == names


def test_tools_whose_joined_names_collide_are_both_kept():
    assert len(named(("a__b", "c"), ("a", "b__c"))) == 2


def test_a_tool_cannot_take_over_the_hashed_name_of_another():
    [hashed] = named(("s", "a.b"))
    assert named(("s", "a.b"), ("s", hashed.removeprefix("s__")))[hashed] == ("s", "a.b")
