import pytest

from agentd.runtime.control.ops import SessionInfo, SkillInfo, WorkflowInfo
from agentd.runtime.runs.views import ConversationInfo, TaskView
from agentd.ui.terminal.vocabulary import Vocabulary
from tests.support.views import blank

SESSION = blank(
    SessionInfo,
    may=["session", "message.send"],
    skills=[SkillInfo("haiku", "Verse.")],
    workflows=[
        WorkflowInfo("ship", "", {"properties": {"tag": {"type": "string"}, "n": True}}),
        WorkflowInfo("news", "", None),
    ],
)
TASK = blank(TaskView, id="t1", status="completed", text="Tea?", input_tokens=3, output_tokens=4)
WORDS = Vocabulary(SESSION, "c1", [TASK], 100, [blank(ConversationInfo, id="c1", title="On coffee")])


@pytest.mark.parametrize(
    ("before", "words"),
    [
        ("/", ["/new", "/attach", "/detach", "/help", "/quit", "/ship", "/news"]),
        ("/new", ["/new", "/news"]),
        ("see /", []),
        ("use @H", ["@haiku"]),
        ("tea@", []),
        ("($t", ["$tokens", "$task"]),
        ("#", ["#t1", "#c1"]),
        ("#coffee", ["#c1"]),
    ],
)
def test_a_word_is_completed(before, words):
    assert [each.word for each in WORDS.complete(before)[1]] == words
