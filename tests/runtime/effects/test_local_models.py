"""`local:` models, on the real llama.cpp with a tiny file. `test_real_model.py` has one that can speak."""

import hashlib
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx2
import psutil
import pytest

from agentd.runtime.effects import llama
from agentd.runtime.effects.local_models import LocalModel, limits_for
from agentd.runtime.settings.intelligence import EndpointSettings, IntelligenceSettings
from agentd.telemetry.log import Log
from tests.support.chains import chain, operate
from tests.support.command import DIRECT, eventually
from tests.support.family import is_alive
from tests.support.gguf import saying, write_model
from tests.support.settings import URL, problem, settings, write
from tests.support.settings import scratch_folder as scratch_folder

TASK = "--instruction", "Speak."


def urls(*flags):
    return [each.url.value for each in settings(*TASK, *flags).intelligence.endpoints]


def speaking(agentd, source, **more):
    intelligence = {"endpoints": f"local:{source}", "params": saying("a", 3), "token": "{{secret:HOME}}"}
    return agentd.config({"intelligence": intelligence, **more})


def test_a_path_is_beside_its_config_and_anything_else_of_three_parts_is_on_the_hub():
    model = write_model(Path("my models/a/b.gguf").absolute())
    assert urls("-c", write("my models/c.yaml", "intelligence: {endpoints: 'local:a/b.gguf'}")) == [f"local:{model}"]
    both = urls("--intelligence", f"{URL}, local:my models/a/b.gguf,local:Org/Repo-GGUF/q4/b.gguf")
    assert both == [URL, f"local:{model}", "local:Org/Repo-GGUF/q4/b.gguf"]


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("local:", "write it as local:PATH.gguf"),
        ("local://a/b/c.gguf", "write it as local:PATH.gguf"),
        ("local:Org/Repo", "write it as local:PATH.gguf"),
        ("local:gone.gguf", "No such file"),
        ("local:models/old/gone.gguf", "No such file"),
        ("local:Org/Repo/../b.gguf", "No such file"),
        ("local:models/pointer.gguf", "is not a GGUF file"),
    ],
)
def test_a_model_that_cannot_be_meant_is_bad_config(url, message):
    write("models/pointer.gguf", "version https://git-lfs.example")
    assert message in problem(*TASK, "--intelligence", url)


@pytest.mark.parametrize(
    ("endpoints", "flags", "max_runs"),
    [
        ("local:a/b/c.gguf", (), 8),
        ("local:a/b/c.gguf", ("--limits.max_runs", "50"), 50),
        (f"{URL},local:a/b/c.gguf", (), 10_000),
    ],
)
def test_few_runs_execute_at_once_unless_it_is_only_a_fallback_or_the_operator_chose(endpoints, flags, max_runs):
    assert limits_for(settings(*TASK, "--intelligence", endpoints, *flags)).max_runs == max_runs


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("agentd.config.local.find_spec", lambda _: None)
    assert "pip install '.[local]'" in problem(*TASK, "--intelligence", "local:a/b/c.gguf")


@pytest.mark.slow
def test_a_job_is_answered_by_the_model_which_then_ends(agentd):
    write_model(agentd.folder / "tiny.gguf")
    run = agentd.run(*TASK, "-c", speaking(agentd, "tiny.gguf"))
    assert (run.status, run.stdout) == ("partial", "aaa\n")
    assert run.events("local.ready", model="tiny", context_window=4096) and run.events("model.result", model="tiny")
    assert not psutil.pid_exists(run.events("local.load")[0]["pid"])


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("takes_tools", "chosen", "used"),
    [
        (True, {}, ("both", "reads")),
        (False, {}, ("text", "reads")),
        (False, {"tool_calls": "native", "parallel_calls": "all"}, ("native", "all")),
    ],
)
async def test_calls_are_read_from_its_text_and_blind_writes_withheld_unless_the_operator_chose(
    takes_tools, chosen, used
):
    local = LocalModel("/tiny.gguf", 4096, None, Log(print))
    local.serving.set_result(llama.Serving(1, 4096, takes_tools))
    endpoint = await local.stand_in_for(
        EndpointSettings.model_construct(), IntelligenceSettings.model_construct(**chosen)
    )
    assert (endpoint.tool_calls, endpoint.parallel_calls) == used


def test_a_file_that_cannot_be_loaded_exits_4_with_the_cause(agentd):
    write("cut.gguf", write_model(agentd.folder / "tiny.gguf").read_bytes()[:2000])
    run = agentd.run(*TASK, "--intelligence", "local:cut.gguf")
    assert run.code == 4 and "cannot load it; gguf_init" in run.events("proc.exit")[0]["error"]


@pytest.mark.slow
def test_a_daemons_model_is_private_is_restarted_outlasts_a_reload_and_dies_with_it(agentd):
    write_model(agentd.folder / "tiny.gguf")
    write("tiny.jinja", (Path(__file__).parents[2] / "support/smollm2.jinja").read_text())
    workflows = [chain("speak", "manual", {"kind": "agent", "instruction": "Speak.", "tools": []})]
    more = {"workflows": workflows, "lifecycle": {"run_until": "drained"}}
    daemon = agentd.start("-c", config := speaking(agentd, "tiny.gguf", **more), env={"AMBIENT_KEY": "theirs"})
    daemon.wait_for("proc.ready")
    child, port = psutil.Process(daemon.wait_for("local.load")["pid"]), daemon.wait_for("local.ready")["port"]
    assert [each.laddr for each in child.net_connections() if each.status == "LISTEN"] == [("127.0.0.1", port)]
    assert "AMBIENT_KEY" not in child.environ() and not daemon.events("config.warning")
    with httpx2.Client(base_url=f"http://127.0.0.1:{port}", **DIRECT) as stranger:
        assert (stranger.post("/v1/chat/completions").status_code, stranger.get("/").status_code) == (401, 404)

    child.kill()
    assert daemon.wait_for("local.ready", 2)["port"] == port
    daemon.signal(signal.SIGHUP).wait_for("config.reloaded")
    operate(agentd, config, "start", "speak")
    daemon.wait_for("model.result")
    speaking(agentd, write_model(agentd.folder / "other.gguf"), **more)
    assert "needs a restart" in daemon.signal(signal.SIGHUP).wait_for("config.reload.invalid")["error"]

    _, second = daemon.events("local.load")
    child = psutil.Process(second["pid"])
    daemon.kill()
    eventually(lambda: not is_alive(child))


@pytest.fixture
def hub(tmp_path):
    """Serves one file as the hub does. Yields the variables that lead there, and the paths asked for."""
    data, asked = write_model(tmp_path / "hub.gguf").read_bytes(), []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_response(200 if self.path == "/org/repo/resolve/main/tiny.gguf" else 403)
            self.send_header("x-repo-commit", "0" * 40)
            self.send_header("etag", hashlib.sha256(data).hexdigest())
            self.send_header("content-length", str(len(data)))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(data)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}, asked
        server.shutdown()


@pytest.mark.slow
def test_a_model_on_the_hub_is_downloaded_once_with_its_progress_shown(agentd, hub):
    (env, asked), config = hub, speaking(agentd, "org/repo/tiny.gguf")
    first = agentd.run(*TASK, "-c", config, env=env)
    last = first.events("local.download")[-1]
    assert first.stdout == "aaa\n" and last["bytes"] == last["total"]
    asked.clear()
    assert (agentd.run(*TASK, "-c", config, env=env).stdout, asked) == ("aaa\n", [])
    missing = agentd.run(*TASK, "--intelligence", "local:org/repo/gone.gguf", env=env)
    assert missing.code == 4 and "403" in missing.events("proc.exit")[0]["error"]
