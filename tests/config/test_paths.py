import pytest
import trustme

from agentd.app.short_flags import SHORT_FLAGS
from agentd.testing import Call
from tests.support.command import job
from tests.support.settings import JOB, URL, loaded, problem, settings, write
from tests.support.settings import scratch_folder as scratch_folder

VALUES = {"TEXT": "Other.", "URL": "https://other.example/v1", "NAME": "m", "TOKEN": "t", "FILE": "file", "N": "3"}
VALUES |= {"AMOUNT": "2", "TIME": "1m", "ID": "monday", "LEVEL": "debug", "FORMAT": "text", None: "true"}
VALUES |= {"auto|DIR": "auto", "SIZE": "1G", "HOST:PORT": ":9090", "HEADER": f"00-{'a' * 32}-{'b' * 16}-01"}


@pytest.mark.parametrize("flag", SHORT_FLAGS)
def test_every_short_flag_is_a_variable_too(flag, tmp_path):
    priced = f"intelligence: {{endpoints: '{URL}', pricing: {{input: 1, output: 1}}}}"
    base = "-c", write("a.yaml", f"agent: {{instruction: Do it.}}\n{priced}")
    metavar = SHORT_FLAGS[flag].metavar
    value = "http://127.0.0.1:8420" if flag == "--listen" else VALUES[metavar]
    write("file", "made-up-token")
    if flag == "--tls-ca":
        trustme.CA().cert_pem.write_to_path(tmp_path / "file")
    by_variable = settings(*base, **{"AGENTD" + flag[1:].upper().replace("-", "_"): value})
    assert by_variable == settings(*base, flag, *[value] * bool(metavar))
    assert by_variable != settings(*base)


def test_the_full_name_wins_over_the_short_one_with_a_warning():
    found = loaded(*JOB, AGENTD_MAX_STEPS="3", AGENTD_LIMITS_RUN_STEPS="4")
    assert found.settings.limits.run.steps == 4
    assert found.warnings == ("AGENTD_MAX_STEPS does nothing, since AGENTD_LIMITS_RUN_STEPS is set too.",)


def test_a_misspelt_short_variable_is_an_error():
    assert problem(*JOB, AGENTD_MAX_STEP="3") == "AGENTD_MAX_STEP is not a setting. Did you mean AGENTD_MAX_STEPS?"


@pytest.mark.parametrize("name", ["AGENTD_TIMEOUT", "AGENTD_PORT", "AGENTD_SETTINGS"])
def test_any_other_unknown_variable_is_named_without_its_value(name):
    [warning] = loaded(*JOB, **{name: "8420"}).warnings
    assert warning.startswith(f"{name} is not a setting, and does nothing.")
    assert "8420" not in warning


@pytest.mark.parametrize("service", ["AGENTD", "AGENTD_WEBHOOKS", "AGENTD_INTELLIGENCE"])
def test_variables_that_kubernetes_sets_for_a_service_are_left_alone(service):
    links = {"SERVICE_HOST": "10.0.0.1", "SERVICE_PORT": "80", "SERVICE_PORT_A2A": "80", "PORT": "tcp://10.0.0.1:80"}
    links |= {f"PORT_80_TCP{end}": "x" for end in ("", "_PROTO", "_PORT", "_ADDR")}
    found = loaded(*JOB, **{f"{service}_{name}": value for name, value in links.items()})
    assert (found.settings, found.warnings) == (settings(*JOB), ())


def test_a_variable_that_is_empty_or_has_another_use_is_left_alone():
    flags = *JOB, "--intelligence-token", "{{secret:AGENTD_KEY}}"
    assert loaded(*flags, AGENTD_KEY="made-up-key", AGENTD_BEARER="for-a-client", AGENTD_MAX_STEP="").warnings == ()


@pytest.mark.slow
def test_a_short_variable_limits_a_job_and_an_unknown_one_is_logged(agentd, model, servers):
    endpoint = model([Call("stub__tick")] * 5)
    run = agentd.run(*job(endpoint, *servers.stub().flags), env={"AGENTD_MAX_STEPS": "3", "AGENTD_TIMEOUT": "1m"})
    assert (run.status, len(endpoint.requests)) == ("exhausted_steps", 3)
    assert "AGENTD_TIMEOUT is not a setting" in run.wait_for("config.warning")["problem"]
