import base64
import json

import pytest
from hypothesis import given

from agentd.config.credentials import parts_of, secrets_in
from tests.support import fuzzing
from tests.support.settings import JOB, loaded, write
from tests.support.settings import scratch_folder as scratch_folder

WORDS = "made-up-words"
RANDOM = "q7Zp3Kw9Vb2Jm4Yt8Hd2Rn6Lc"
BASIC = base64.b64encode(f"app:{WORDS}".encode()).decode()


def redactor_for(server, **env):
    return loaded(*JOB, "--mcp-config", write("mcp.json", json.dumps({"mcpServers": {"s": server}})), **env).redactor


@pytest.mark.parametrize(
    ("secret", "part"),
    [
        (f"postgres://app:{WORDS}@db", WORDS),
        (f"postgres://app:{WORDS}@db", BASIC),
        (f"redis://:{WORDS}@cache:6379/0", WORDS),
        ("postgres://app:ab/cd+ef12345@db/shop", "ab/cd+ef12345"),
        ("postgres://app:ab%2Fcd%2Bef12345@db", "ab/cd+ef12345"),
        ("postgres://app@server:at@the-middle@db", "at@the-middle"),
        (f"amqp://a:other-words@one,amqp://a:{WORDS}@two", WORDS),
        (f"https://{RANDOM}@git.example/repo", RANDOM),
        (f"https://{RANDOM}:x-oauth-basic@git.example/repo", RANDOM),
        (f"https://hooks.example/services/T01/{RANDOM}", RANDOM),
        (f"jdbc:postgresql://db/shop?user=app&password={WORDS}&ssl=true", WORDS),
        (f"https://blob.example/a?sv=2024&sig={WORDS}", WORDS),
        (f"Server=db;User Id=app;Password={WORDS};", WORDS),
        ("Driver={x};Pwd={made;up;words}", "made;up;words"),
        ("host=db password='made up words' user=app", "made up words"),
        (f"app:{WORDS}@tcp(db:3306)/shop", WORDS),
        (f"app:{WORDS}", WORDS),
        (f"Basic {BASIC}", WORDS),
        (f"theme=dark; auth_token={WORDS}", WORDS),
        (json.dumps({"installed": {"client_secret": WORDS}}), WORDS),
        (json.dumps({"Authorization": f"Bearer {WORDS}"}), WORDS),
        (f"[default]\naws_secret_access_key = {WORDS}\n", WORDS),
        (f"users:\n- user:\n    token: {WORDS}\n", WORDS),
    ],
)
def test_the_part_of_a_secret_that_gives_it_away_is_redacted_alone(secret, part):
    config = {"mcp": {"servers": {"name": "s", "command": "x", "env": {"DB": "{{secret:DB}}"}}}}
    redactor = loaded(*JOB, "-c", write("a.json", json.dumps(config)), DB=secret).redactor
    assert redactor.with_markers(f"<{part}>") == "<[redacted:DB]>"


@pytest.mark.parametrize(
    "secret",
    [
        "postgres://application@database.example/inventory",
        "https://registry.example:8443/packages/@scope",
        json.dumps({"project_id": "inventory", "token_uri": "https://login.example/token"}),
    ],
)
def test_the_public_parts_of_a_secret_are_not_secrets(secret):
    assert list(parts_of(secret)) == []


@pytest.mark.parametrize(
    "name",
    [
        *("STRIPE_SECRET_KEY_LIVE", "DB_CREDENTIALS", "CONNECTION_STRING", "DB_CONN_STR", "GITHUB_TOKEN_RO"),
        *("API_KEY_2", "apiKeyProd", "PGPASSWORD_OLD", "SSH_PASSPHRASE", "JWT", "API_KEYS", "SESSION_ID"),
    ],
)
def test_any_word_of_a_name_can_make_its_value_a_secret(name):
    assert redactor_for({"command": "x", "env": {name: WORDS}}).with_markers(WORDS) == f"[redacted:{name}]"


@pytest.mark.parametrize(
    ("server", "secret"),
    [
        ({"env": {"STRIPE": RANDOM}}, RANDOM),
        ({"env": {"AWS_ACCESS_KEY_ID": "AKIA" + "MADEUP00" * 2}}, "AKIA" + "MADEUP00" * 2),
        ({"env": {"CONNECTION_STRING": "mysql://db/shop?u=app"}}, "mysql://db/shop?u=app"),
        ({"env": {"DATABASE_URL": "mysql://app:short@db"}}, "://app:short@"),
        ({"env": {"SLACK_WEBHOOK_URL": "https://hooks.example/a/b"}}, "https://hooks.example/a/b"),
        ({"env": {"OPENAPI_MCP_HEADERS": json.dumps({"Authorization": f"Bearer {WORDS}"})}}, WORDS),
        ({"env": {"X": "${STRIPE_SECRET_KEY_LIVE}"}}, "from-the-shell"),
        ({"args": ["--api-key", WORDS]}, WORDS),
        ({"args": [f"--access-token={WORDS}"]}, WORDS),
        ({"args": ["run", "-e", f"DB_CREDENTIALS={WORDS}", "image"]}, WORDS),
        ({"args": ["--header", f"Authorization:Bearer {WORDS}"]}, WORDS),
        ({"args": ["--config", json.dumps({"apiKey": WORDS})]}, WORDS),
        ({"args": [f"postgresql://app:{WORDS}@localhost/shop"]}, WORDS),
        ({"url": f"https://s.example/s/{RANDOM}/mcp"}, RANDOM),
        ({"url": "https://s.example/mcp", "headers": {"X-Api-Key-V2": WORDS}}, WORDS),
    ],
)
def test_a_literal_secret_is_found_wherever_a_server_is_given_one(server, secret):
    server = server if "url" in server else {"command": "x"} | server
    assert redactor_for(server, STRIPE_SECRET_KEY_LIVE="from-the-shell").with_stars(secret) == "***"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("GOOGLE_APPLICATION_CREDENTIALS", "/home/me/keys/service.json"),
        ("TOKEN_FILE", "tokens.txt"),
        ("AUTH_MODE", "interactive"),
        ("OAUTH_TOKEN_URL", "https://login.example/token"),
        ("MAX_TOKENS", "100000000"),
        ("TOKENIZER", "cl100k_base"),
        ("KEYBOARD_LAYOUT", "us-international"),
        ("AUTHOR", "Ada Lovelace"),
        ("DEFAULT_LLM", "claude-3-5-sonnet-20241022"),
        ("NOTION_DATABASE_ID", "0a1b2c3d4e5f60718293a4b5c6d7e8f9"),
        ("HANDLER", "DefaultRequestHandlerFactory2"),
        ("DATABASE_URL", "postgres://localhost/inventory"),
    ],
)
def test_an_ordinary_setting_is_no_secret(name, value):
    assert list(secrets_in(name, value)) == []


def test_a_config_file_may_hold_a_value_that_only_looks_secret_and_it_is_redacted():
    config = {"mcp": {"servers": {"name": "s", "command": "x", "env": {"DB_CREDENTIALS": WORDS}}}}
    assert loaded(*JOB, "-c", write("a.json", json.dumps(config))).redactor.with_stars(WORDS) == "***"


@pytest.mark.limit
@pytest.mark.parametrize("unit", ["a", "a:", "://a:", "key='", "key={", "/a", "a.", "A1", "eyJ.", "a@b(", "sk-"])
def test_a_long_value_is_got_through(unit):
    text = unit * (100_000 // len(unit))
    assert WORDS in {*parts_of(f"u:{text} token={WORDS}")} & {*secrets_in("X", f"{text}\n;token={WORDS}")}


@pytest.mark.parametrize("login", ["postgres:postgres", "app:postgresql", "app:postgres"])
@pytest.mark.parametrize("place", ["secret", "env", "args"])
def test_a_password_that_its_url_spells_anyway_is_redacted_only_there(login, place):
    url = f"postgresql://{login}@localhost/app"
    entry = {"secret": {"env": {"DB": "{{secret:DB}}"}}, "env": {"env": {"DB": url}}, "args": {"args": [url]}}[place]
    file = write("mcp.json", json.dumps({"mcpServers": {"s": {"command": "x"} | entry}}))
    redactor = loaded(*JOB, "--mcp-config", file, DB=url).redactor
    assert redactor.with_markers("List the tables in postgresql.") == "List the tables in postgresql."
    assert login not in redactor.with_markers(f"cannot reach postgresql://{login}@127.0.0.1")


@given(fuzzing.texts("postgres://", "a:", "@", "Basic ", "YTpi", "password=", "'", '{"token":', '"a"', "}", "%ff", ";"))
def test_a_token_is_found_after_any_text(text):
    token = f"ghp_{RANDOM}"
    assert any(token in each for each in secrets_in("SETTING", f"{text} {token}"))
    assert all(isinstance(each, str) for each in parts_of(text))
