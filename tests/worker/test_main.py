import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st

from agentd.base import wire
from agentd.base.effects import Reply
from agentd.base.messages import Assistant, User
from agentd.testing import Hang, ScriptedModel

EAGER = """
from agentd.base import wire
from agentd.worker.main import main
wire.HEARTBEAT_INTERVAL = 0.01
main()
"""


def test_a_worker_beats_while_it_waits_for_the_model_until_its_time_is_up(model):
    briefing = wire.Briefing((wire.Endpoint(model([Hang()]).url, "m", {}, {}, 600),), None)
    down = wire.encode(briefing) + wire.encode(wire.Ask((User("Hello"),), None, 1))
    up = subprocess.run([sys.executable, "-c", EAGER], input=down, capture_output=True, check=True).stdout
    *beats, outcome = map(wire.UP.decode, up.splitlines())
    assert len(beats) > 1
    assert (set(beats), outcome.status) == ({wire.Heartbeat()}, "deadline")


TEXTS = st.text('a\n\r\u2028\x00"\\é😀').map("<{}>".format)


@settings(max_examples=4)
@given(st.lists(st.tuples(TEXTS, TEXTS, st.booleans()), min_size=15, max_size=20))
def test_the_model_is_sent_what_the_frames_add_up_to_and_its_text_comes_back_whole(turns):
    with ScriptedModel([answer for _, answer, _ in turns]) as model:
        frames, transcript, expected = [wire.Briefing((wire.Endpoint(model.url, "m", {}, {}, 600),), None)], [], []
        for before, (question, _, anew) in zip([None, *turns], turns, strict=False):
            news = [User(question)] if anew or not before else [Assistant(before[1]), User(question)]
            transcript = news if anew else transcript + news
            frames.append(wire.Ask(tuple(news), None, 60, wants_text=True, anew=anew))
            expected.append([message.text for message in transcript])
        down = b"".join(map(wire.encode, frames))
        up = subprocess.run([sys.executable, "-c", EAGER], input=down, capture_output=True, check=True).stdout
    told = [wire.UP.decode(line) for line in up.split(b"\n")[:-1]]
    answers = [frame.message.text for frame in told if isinstance(frame, Reply)]
    assert [[message["content"] for message in each.messages] for each in model.requests] == expected
    assert answers == [answer for _, answer, _ in turns]
    assert "".join(frame.text for frame in told if isinstance(frame, wire.Text)) == "".join(answers)
