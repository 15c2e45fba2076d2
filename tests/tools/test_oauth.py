"""Tokens: getting, keeping, refreshing and hiding them."""

import asyncio
import sqlite3
import stat
import time
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from agentd.base.outcomes import Failure, ToolOutput
from agentd.base.redaction import Redactor
from agentd.config.origin import Origin, Text
from agentd.config.secrets import Vault
from agentd.telemetry.log import Log
from agentd.tools.credentials import Credentials, login_folder
from agentd.tools.login import Login, LoginFailed
from agentd.tools.settings import McpSettings
from tests.support.authority import Authority
from tests.support.command import DIRECT, free_port
from tests.support.gate import connected

pytestmark = pytest.mark.anyio
HI = ToolOutput("hi")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """With a person at a browser, who follows the link."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setattr("webbrowser.open", lambda url: httpx2.get(url, follow_redirects=True, **DIRECT))
    monkeypatch.setattr("agentd.tools.login.capture_libraries", lambda _: None)


@pytest.fixture
def authority(servers):
    with Authority(servers.stub("http").url) as made:
        yield made


def secret(text):
    return Text(text, Origin("a test", literal_secrets=True))


def mcp(entry):
    return McpSettings.model_validate({"servers": [entry], "connect_timeout": 60}, context=Vault({}))


def login(entry):
    return Login(mcp(entry).servers[0], mcp(entry), None, Redactor())


def robot(authority, **proof):
    return authority.entry(
        oauth={"grant": "client_credentials", "issuer": authority.issuer, "client_id": "robot", **proof}
    )


async def test_a_server_that_wants_a_login_names_the_command_and_is_used_once_there_is_one(authority):
    async with connected(authority.entry()) as rig:
        assert "Run `agentd login stub`" in rig.events("mcp.disconnect")[0]["error"]
        assert not login_folder(authority.url).exists()
        await login(authority.entry()).begin([])
        await rig.connections["stub"].until_up()
        assert await rig.call("stub.echo", text="hi") == HI


async def test_a_login_is_readable_only_by_its_owner(authority):
    await login(authority.entry()).begin([])
    folder = login_folder(authority.url)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (folder.parent, folder, *folder.iterdir())]
    assert modes == [0o700, 0o700, 0o600]


async def test_a_login_goes_to_no_other_url(authority, servers):
    await login(authority.entry()).begin([])
    async with connected(authority.entry(endpoint=f"{authority.url}?tenant=2")) as rig:
        assert "401" in rig.events("mcp.disconnect")[0]["error"]


async def test_a_rejected_token_is_refreshed_once_for_all_calls_of_all_instances(authority):
    await login(authority.entry()).begin([])
    async with connected(authority.entry(), authority.entry(name="twin")) as rig:
        authority.access.clear()
        outputs = await asyncio.gather(*(rig.call(f"{name}.echo", text="hi") for name in ["stub", "twin"] * 3))
    assert (outputs, authority.grants) == ([HI] * 6, ["authorization_code", "refresh_token"])


async def test_a_token_past_its_time_is_refreshed_before_it_is_sent(authority, monkeypatch):
    await login(authority.entry()).begin([])
    monkeypatch.setattr("time.time", lambda now=time.time: now() + 3601)
    async with connected(authority.entry()) as rig:
        assert await rig.call("stub.echo", text="hi") == HI
    assert authority.grants == ["authorization_code", "refresh_token"]


async def test_a_revoked_login_makes_the_server_down_and_says_so(authority):
    await login(authority.entry()).begin([])
    async with connected(authority.entry()) as rig:
        authority.access.clear(), authority.refresh.clear()
        down = await rig.call("stub.write", text="x")
        assert not rig.connections["stub"].is_up
    assert isinstance(down, Failure) and down.status == "mcp_unavailable" and "`agentd login stub`" in down.message


async def test_an_outage_of_the_authorization_server_loses_no_login(authority, monkeypatch):
    await login(authority.entry()).begin([])
    async with connected(authority.entry()) as rig:
        authority.access.clear()
        authority.is_down = True
        assert "HTTP 503" in (await rig.call("stub.echo", text="hi")).message
        authority.is_down = False
        monkeypatch.setattr("time.time", lambda now=time.time: now() + 600)
        assert await rig.call("stub.echo", text="hi") == HI


async def test_a_missing_scope_fails_only_its_call_and_a_new_login_keeps_the_old_scopes(authority):
    authority.needs["write"] = "write"
    await login(authority.entry()).begin([])
    async with connected(authority.entry()) as rig:
        refused = await rig.call("stub.write", text="x")
        assert refused.error == "failed" and "`agentd login stub --scope=write`" in refused.text
        assert rig.events("mcp.scope_needed") and not rig.events("mcp.disconnect")
        await login(authority.entry()).begin(["write"])
        assert await rig.call("stub.write", text="x") == ToolOutput("wrote x")
        assert await rig.call("stub.echo", text="hi") == HI


async def test_a_registered_client_logs_in_and_its_secret_is_not_stored(authority):
    authority.registers = False
    with pytest.raises(LoginFailed, match=r"does not let clients register.*oauth\.client_id"):
        await login(authority.entry()).begin([])
    oauth = {"issuer": authority.issuer, "client_id": "robot", "client_secret": secret("the-client-secret")}
    assert await login(authority.entry(oauth=oauth)).begin([]) > 0
    assert b"the-client-secret" not in (login_folder(authority.url) / "oauth.sqlite3").read_bytes()


@pytest.mark.parametrize("is_registered", [True, False])
async def test_a_client_with_no_secret_needs_no_issuer_and_logs_in_on_its_own_port(authority, is_registered):
    authority.registers = not is_registered
    oauth = {"redirect_uri": f"http://localhost:{free_port()}/callback"}
    entry = authority.entry(oauth=oauth | ({"client_id": "dynamic"} if is_registered else {}))
    await login(entry).begin([])
    authority.access.clear()
    async with connected(entry) as rig:
        assert await rig.call("stub.echo", text="hi") == HI
    assert authority.grants == ["authorization_code", "refresh_token"]


async def test_a_refusal_to_consent_keeps_the_old_login(authority):
    await login(authority.entry()).begin([])
    authority.denies = True
    with pytest.raises(LoginFailed, match="access_denied"):
        await login(authority.entry()).begin([])
    async with connected(authority.entry()) as rig:
        assert await rig.call("stub.echo", text="hi") == HI


async def test_logging_out_revokes_and_deletes(authority):
    await login(authority.entry()).begin([])
    assert await login(authority.entry()).end() == "logged out of stub"
    assert set(authority.refresh) <= set(authority.revoked) and not login_folder(authority.url).exists()
    assert await login(authority.entry()).end() == "there is no login to stub"


async def test_a_damaged_login_is_named_and_can_be_deleted(authority):
    (folder := login_folder(authority.url)).mkdir(parents=True)
    (folder / "oauth.sqlite3").write_text("not a database" * 10)
    async with connected(authority.entry()) as rig:
        assert "`agentd login stub --logout`" in rig.events("mcp.disconnect")[0]["error"]
    assert "were not revoked" in await login(authority.entry()).end()
    assert not folder.exists()


async def test_client_credentials_need_no_person_and_store_nothing(authority, tmp_path):
    async with connected(robot(authority, client_secret=secret("the-client-secret"), scopes=["read", "x"])) as rig:
        authority.access.clear()
        assert await rig.call("stub.echo", text="hi") == HI
    assert (authority.grants, list(authority.access.values())) == (["client_credentials"] * 2, ["read x"])
    assert not list(tmp_path.iterdir())


async def test_a_wrong_client_secret_is_named(authority):
    async with connected(robot(authority, client_secret=secret("the-wrong-secret"))) as rig:
        assert "invalid_client" in rig.events("mcp.disconnect")[0]["error"]


@pytest.mark.parametrize(
    "generate",
    [
        lambda: rsa.generate_private_key(65537, 2048),
        lambda: ec.generate_private_key(ec.SECP256R1()),
        ed25519.Ed25519PrivateKey.generate,
    ],
    ids=["RSA", "P-256", "Ed25519"],
)
async def test_a_private_key_stands_for_a_secret(authority, generate):
    key = generate()
    authority.public_key = key.public_key()
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    async with connected(robot(authority, private_key=secret(pem.decode()))) as rig:
        assert await rig.call("stub.echo", text="hi") == HI


@pytest.mark.parametrize(
    "fixture", sorted(Path(__file__).with_name("formats").glob("*.sql")), ids=lambda path: path.stem
)
async def test_a_login_that_a_release_stored_still_opens(fixture, tmp_path):
    (folder := tmp_path / "agentd/.logins/e8ad9f978387f8f4d5feced16ed46d9c").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "oauth.sqlite3")) as database:
        database.executescript(fixture.read_text())
    (server,) = mcp({"name": "crm", "endpoint": "https://crm.example/mcp"}).servers
    log, echo = (
        Log(print),
        httpx2.MockTransport(lambda request: httpx2.Response(200, text=request.headers["authorization"])),
    )
    async with httpx2.AsyncClient(transport=echo, auth=Credentials(server, None, log)) as client:
        assert (await client.post("https://crm.example/mcp")).text == "Bearer an-access-token"
    assert log.redactor.with_markers("an-access-token a-refresh-token") == "[redacted:crm-token] [redacted:crm-token]"
