"""Cloud identities, with the vendors' own libraries and a mock of each cloud."""

import asyncio
import hashlib
import json
import os
from contextlib import asynccontextmanager

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from agentd.base import wire
from agentd.base.errors import ConfigError
from agentd.base.identity import NoCredential
from agentd.process.kernel import Kernel
from agentd.runtime.effects import identities
from agentd.runtime.effects.identities import Identities, identity_of
from agentd.runtime.effects.worker_pool import briefing
from agentd.telemetry.log import Log
from tests.support.cloud import AWS_KEYS, SECRET_KEY, Cloud, Response, problem_with_signature
from tests.support.settings import loaded, scratch_folder, write  # noqa: F401

AWS = {"kind": "aws", "region": "eu-west-1"}
CLAUDE = "eu.anthropic.claude-sonnet-4-5-20250929-v1:0"
BEDROCK = "https://bedrock-runtime.us-west-2.amazonaws.com"
SECRET = "made-up-client-secret"
PORTAL = "https://made-up.awsapps.example/start"


@pytest.fixture
def cloud(tmp_path, monkeypatch):
    with Cloud(tmp_path) as made:
        for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "MSI_"))]:
            monkeypatch.delenv(name)
        for name, value in made.env.items():
            monkeypatch.setenv(name, value)
        yield made


def settings_with(**intelligence):
    config = write("model.yaml", json.dumps({"agent": {"instruction": "Work."}, "intelligence": intelligence}))
    return loaded("-c", config, SECRET=SECRET).settings


def oauth2(cloud):
    client = {"client_id": "agentd", "client_secret": "{{secret:SECRET}}", "scopes": ["llm"]}
    return {"kind": "oauth2", "grant": "client_credentials", "issuer": f"{cloud.url}/issuer", **client}


class Lender:
    """The identities of one model, on a clock that the test moves."""

    def __init__(self, kernel, owner, settings):
        self.now, self.lines = 1000.0, []
        self.identities = Identities(kernel, owner, Log(self.lines.append), lambda: self.now)
        self.identities.configure(settings)

    async def lend(self, after=0):
        self.now += after
        return (await self.identities.lend(""))[0]

    async def token(self, after=0):
        return (await self.lend(after)).headers["authorization"][-1]


@asynccontextmanager
async def lender_for(cloud, auth):
    async with Kernel() as kernel, asyncio.TaskGroup() as owner:
        yield Lender(kernel, owner, settings_with(endpoints=cloud.url, auth=auth))


def service_account(cloud, folder):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "a@made-up.example", "private_key": key.decode()}
    account |= {"token_uri": f"{cloud.url}/token", "project_id": "p"}
    (path := folder / "account.json").write_text(json.dumps(account))
    return {"GOOGLE_APPLICATION_CREDENTIALS": str(path), "GOOGLE_CLOUD_QUOTA_PROJECT": "payer"}


def run_job(agentd, cloud, env, *flags, **intelligence):
    agentd.config({"agent": {"instruction": "Greet."}, "intelligence": intelligence})
    return agentd.run(*flags, "-c", "agentd.yaml", env=cloud.env | {"SECRET": SECRET} | env)


@pytest.mark.slow
def test_bedrock_gets_a_signed_request_and_no_echo_of_the_session_token_is_logged_or_saved(agentd, cloud):
    cloud.replies.append(lambda request: Response({"message": f"Bad: {request.headers['x-amz-security-token']}"}, 400))
    flags = "--run-id", "r", "--store.file.path", "state", "--log-level", "debug"
    model = {"endpoints": cloud.url, "dialect": "bedrock", "model": CLAUDE, "auth": AWS | {"source": "imds"}}
    job = run_job(agentd, cloud, {"AWS_EC2_METADATA_DISABLED": "false"}, *flags, **model)
    [call], [token] = cloud.calls, cloud.tokens
    assert (call.headers["x-amz-security-token"], problem_with_signature(call)) == (token, None)
    saved = b"".join(each.read_bytes() for each in (agentd.folder / "state").iterdir() if each.is_file())
    assert (job.code, b"Bad: [redacted:model-aws-token]" in saved) == (1, True), job
    assert [each for each in (token, SECRET_KEY) if each in job.stderr + job.stdout or each.encode() in saved] == []


@pytest.mark.slow
def test_a_gateway_behind_iam_gets_its_query_signed_too(agentd, cloud):
    model = {"endpoints": f"{cloud.url}/v1?z=1&a=b%20c", "model": "m", "auth": AWS | {"service": "execute-api"}}
    job = run_job(agentd, cloud, AWS_KEYS, **model)
    assert (job.stdout, problem_with_signature(cloud.calls[0], service="execute-api")) == ("Hello.\n", None), job


@pytest.mark.slow
def test_claude_on_vertex_has_its_model_in_the_path_and_its_version_in_the_body(agentd, cloud):
    path = "/v1/projects/p/locations/global/publishers/anthropic"
    model = {"endpoints": cloud.url + path, "model": "claude-haiku-4-5@20251001", "auth": {"kind": "google"}}
    job = run_job(agentd, cloud, service_account(cloud, agentd.folder), **model)
    assert job.stdout == "Hello.\n", job
    [call] = cloud.calls
    assert call.path == f"{path}/models/claude-haiku-4-5@20251001:streamRawPredict"
    assert (call.body["anthropic_version"], call.body["stream"], "model" in call.body) == (
        "vertex-2023-10-16",
        True,
        False,
    )
    assert (call.headers["authorization"], call.headers["x-goog-user-project"]) == (
        f"Bearer {cloud.tokens[0]}",
        "payer",
    )


@pytest.mark.slow
def test_azure_gets_the_token_of_a_managed_identity(agentd, cloud):
    path = "/openai/deployments/d/chat/completions?api-version=2024-10-21"
    job = run_job(agentd, cloud, {}, endpoints=cloud.url + path, model="m", auth={"kind": "azure", "client_id": "mine"})
    assert job.stdout == "Hello.\n", job
    assert (cloud.calls[0].path, cloud.calls[0].headers["authorization"]) == (path, f"Bearer {cloud.tokens[0]}")
    assert all(each in cloud.asked[0].path for each in ("cognitiveservices.azure.com", "client_id=mine"))


@pytest.mark.slow
def test_a_job_waits_out_an_issuer_that_is_down(agentd, cloud):
    cloud.issuer_failures.append(Response("try later", 503))
    job = run_job(agentd, cloud, {}, endpoints=cloud.url, model="m", auth=oauth2(cloud))
    assert (job.stdout, len(job.events("identity.error")), "outage." in job.stderr) == ("Hello.\n", 1, True), job


@pytest.mark.slow
def test_an_endpoint_with_no_credential_is_passed_over_and_sent_nothing(agentd, cloud, model):
    endpoints = [{"url": cloud.url, "auth": AWS}, model(["From the second."]).url]
    job = run_job(agentd, cloud, {}, endpoints=endpoints, model="m")
    assert (job.stdout, cloud.calls) == ("From the second.\n", []), job
    assert "its auth gave no credential" in job.events("model.failover")[0]["error"]


@pytest.mark.slow
def test_the_doctor_tells_a_missing_login_from_a_missing_right(agentd, cloud):
    cloud.replies.append(Response({"Message": "User is not authorized"}, 403))
    endpoints = [{"url": cloud.url, "auth": {"kind": "google"}}, {"url": cloud.url, "auth": AWS, "dialect": "bedrock"}]
    checks = json.loads(run_job(agentd, cloud, AWS_KEYS, "doctor", "--json", endpoints=endpoints, model="m").stdout)
    login, right = (each for each in checks["checks"] if each["name"] == "model")
    assert ("has no credential from google" in login["message"], "gcloud auth" in login["fix"]) == (True, True), login
    assert ("HTTP 403: User is not authorized" in right["message"], "bedrock:Invoke" in right["fix"]) == (True, True)


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("source", ["irsa", "sso", "gce"])
async def test_each_other_source_gives_its_token_and_how_long_it_lasts(cloud, source, tmp_path, monkeypatch):
    (tmp_path / "jwt").write_text("made-up-jwt")
    (logins := tmp_path / ".aws/sso/cache").mkdir(parents=True)
    login = {"accessToken": "made-up-login", "expiresAt": "2999-01-01T00:00:00Z"}
    (logins / f"{hashlib.sha1(PORTAL.encode()).hexdigest()}.json").write_text(json.dumps(login))
    env = {"AWS_WEB_IDENTITY_TOKEN_FILE": str(tmp_path / "jwt"), "AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/r"}
    for name, value in (env | {"NO_GCE_CHECK": "false", "AWS_ACCESS_KEY_ID": "passed over"}).items():
        monkeypatch.setenv(name, value)
    auth = {
        "irsa": AWS | {"source": "irsa"},
        "sso": AWS | {"source": "sso", "sso_start_url": PORTAL, "account_id": "123456789012", "role_name": "r"},
        "gce": {"kind": "google"},
    }
    cloud.lasts = 2000
    async with lender_for(cloud, auth[source]) as lender:
        lent = await lender.lend()
    assert not isinstance(lent, NoCredential), lent
    sent = wire.encode(wire.Ask(1, (), None, routes=(wire.Route(0, credential=lent),))).decode()
    assert (cloud.tokens[-1] in sent, SECRET_KEY in sent, 1800 < lent.lasts <= 2000) == (True, False, True)


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_token_is_shared_then_renewed_and_outlives_a_failed_renewal(cloud):
    async with lender_for(cloud, oauth2(cloud)) as lender:
        assert await asyncio.gather(*(lender.token() for _ in range(20))) == ["1"] * 20
        assert cloud.asked[0].form["scope"] == "llm"
        assert (await lender.token(after=3200), await lender.token(after=200)) == ("1", "2")
        lender.identities.doubt("")
        assert await lender.token(after=5) == "3"
        cloud.issuer_failures += [Response({"error": "invalid_client"}, 400)] * 2
        assert await lender.token(after=3400) == "3"
        assert await lender.lend(after=300) == NoCredential('the issuer answered HTTP 400: {"error": "invalid_client"}')
        assert await lender.token(after=5) == "4"
    assert [line["event"] for line in lender.lines if line["level"] == "warn"] == ["identity.error"]


@pytest.mark.anyio
@pytest.mark.limit("Getting a cloud credential")
async def test_a_library_that_hangs_is_an_outage(cloud, monkeypatch):
    monkeypatch.setattr(identities, "TIMEOUT", 0.001)
    async with lender_for(cloud, oauth2(cloud)) as lender:
        assert (await lender.lend()).trouble == "unreachable"


def test_an_identity_goes_only_to_its_own_hosts_and_a_token_takes_its_place(cloud):
    models = {"same": "small", "elsewhere": {"endpoints": cloud.url}, "keyed": {"token": "{{secret:SECRET}}"}}
    settings = settings_with(endpoints=BEDROCK, model=CLAUDE, auth={"kind": "aws"}, models=models)
    found = {name: identity_of(it.endpoints[0], it, None) for name, it in settings.intelligence.named().items()}
    regions = {name: each and each.region for name, each in found.items()}
    assert regions == {"": "us-west-2", "same": "us-west-2", "elsewhere": None, "keyed": None}
    [keyed] = briefing(settings, "keyed").endpoints
    assert (keyed.dialect, keyed.headers) == ("bedrock", {"authorization": f"Bearer {SECRET}"})


def test_a_worker_is_not_briefed_with_the_clients_secret(cloud):
    assert SECRET.encode() not in wire.encode(briefing(settings_with(endpoints=cloud.url, auth=oauth2(cloud))))


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ({"auth": {"kind": "google", "region": "x"}}, "kind: google takes no region"),
        ({"auth": {"kind": "aws", "source": "sso", "role_name": "r"}}, "go together"),
        ({"auth": {"kind": "aws", "source": "imds", "profile": "p"}}, "reads no profile"),
        ({"auth": {"kind": "oauth2", "grant": "device", "client_id": "c"}}, "az login"),
        ({"auth": {"kind": "oauth2", "grant": "client_credentials"}}, "needs client_id"),
        ({"auth": {"kind": "spiffe", "svid": "jwt"}}, "is not supported"),
        ({"auth": {"kind": "azure"}, "token": "{{secret:SECRET}}"}, "not both"),
        ({"model": None}, "needs a model"),
    ],
)
def test_what_cannot_work_is_refused_by_name(cloud, given, problem):
    with pytest.raises(ConfigError, match=problem):
        settings_with(**{"endpoints": BEDROCK, "model": CLAUDE} | given)


@pytest.mark.parametrize(("kind", "extra"), [("aws", "bedrock"), ("google", "vertex"), ("azure", "azure")])
def test_a_missing_extra_gives_its_install_command(monkeypatch, kind, extra):
    monkeypatch.setattr("agentd.runtime.settings.model_auth.find_spec", lambda _: None)
    with pytest.raises(ConfigError, match=rf"pip install '\.\[{extra}\]'"):
        settings_with(endpoints=BEDROCK, model=CLAUDE, auth={"kind": kind})
