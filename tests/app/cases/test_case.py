import json

from hypothesis import given
from hypothesis import strategies as st

from agentd.app.cases.case import Answer, Case, KnownTool, Person, Turn
from agentd.base.errors import ConfigError
from agentd.testing import run_workflow
from tests.support import fuzzing
from tests.support.flows import chain, tool

WORDS = "box.send", "box.*", "GET *", "signal go", "notify", "finish", "approve", "nobody", "status", "1s", "cut"


def sections(kind):
    keys = [field.alias or name for name, field in kind.model_fields.items()]
    return st.dictionaries(st.sampled_from(keys), fuzzing.values(("judge", "status", "content"), WORDS), max_size=2)


CHANGES = st.one_of(
    sections(Case),
    sections(Answer).map(lambda answer: {"calls": [{"call": "box.send"} | answer]}),
    sections(Turn).map(lambda turn: {"model": [turn, "Done."]}),
    sections(Person).map(lambda person: {"people": [person]}),
    sections(KnownTool).map(lambda known: {"tools": {"box.send": known}}),
)


@fuzzing.with_fixtures
@given(CHANGES)
def test_any_case_is_refused_or_fails_or_passes(tmp_path, changes):
    steps = tool(), {"kind": "agent", "instruction": "Work."}, {"kind": "human", "question": "Go on?"}
    settings = {"workflows": [chain(*steps)], "mcp": {"servers": [{"name": "box", "command": "true"}]}}
    (config := tmp_path / "agentd.json").write_text(json.dumps(settings))
    passing = {"calls": ["box.send"], "model": ["Done."], "people": ["approve"]}
    (case := tmp_path / "case.json").write_text(json.dumps(passing | changes))
    try:
        run_workflow(config=config, case=case)
    except (ConfigError, AssertionError) as error:
        assert changes and str(error)
