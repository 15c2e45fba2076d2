import pytest

from agentd.base.errors import ConfigError
from agentd.cli.serve import command
from agentd.serve import running
from tests.support.command import eventually

pytest_plugins = "tests.support.modules"


@pytest.fixture
def options_of(monkeypatch):
    """What the flags come to, with nothing bound."""

    def parse(*flags):
        served = []
        monkeypatch.setattr(running, "serve", lambda _, options: served.append((options, options.resolved_key())))
        command.main(flags, standalone_mode=False)
        return served[0]

    return parse


def test_the_defaults(options_of):
    options, key = options_of("mcp", "tools/shop.py", "--transport", "http")
    assert (options.name, options.url(options.port), key) == ("shop", "http://127.0.0.1:3545/mcp", None)
    assert options_of("mcp", "shop.py", "--name", "My Agent")[0].name == "My Agent"
    assert options_of("http", "shop.py", "--port", "8080", "--host", "[::1]")[0].url(8080) == "http://[::1]:8080"


def test_a_key_from_a_variable_allows_any_host(options_of, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "secret\n")
    assert options_of("http", "shop.py", "--host", "0.0.0.0", "--api-key-env", "SHOP_KEY")[1] == "secret"


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["http", "shop.py", "--host", "0.0.0.0"], "needs a key"),
        (["http", "shop.py", "--host", "localhost:80"], "not an address or a name"),
        (["http", "shop.py", "--host", ""], "not an address or a name"),
        (["http", "shop.py", "--api-key-env", "SHOP_UNSET"], "SHOP_UNSET.* is not set"),
        (["http", "shop.py", "--api-key-env", ""], "the name of a variable"),
        (["http", "shop.py", "--api-key", ""], "not empty"),
        (["http", "shop.py", "--api-key", "a", "--api-key-env", "B"], "cannot both"),
        (["http", "shop.py", "--api-key", "a", "--standalone"], "would put the key in the file"),
        (["http", "shop.yaml", "--standalone"], "takes a Python file"),
        (["http", "shop.txt"], "give a Python file"),
        (["mcp", "shop.py", "--port", "1"], "--port needs --transport http"),
    ],
)
def test_flags_that_cannot_work_are_refused(options_of, flags, problem):
    with pytest.raises(ConfigError, match=problem):
        options_of(*flags)


@pytest.mark.parametrize(
    ("source", "flags", "said"),
    [
        ("import absent", [], ["shop.py:", "'absent'"]),
        ("@tool\ndef buy(lock: asyncio.Lock): ...", [], ["shop.py:", "buy: parameter lock"]),
        ("", ["--api-key-env", "UNSET"], ["UNSET"]),
    ],
)
def test_a_server_that_cannot_start_exits_2_with_no_traceback(agentd, shop, source, flags, said):
    done = agentd.run("serve", "http", shop.write(source), "--port", 0, *flags)
    assert (done.code, len(done.lines)) == (2, 1), done
    assert all(each in done.stderr for each in said), done


def test_pause_ttl_bounds_a_pause(agentd, shop):
    shop.write("@node\ndef main(): interrupt('a', 'b')")
    server = shop.start(agentd, "--pause-ttl", "1ms")
    eventually(lambda: "it has expired" in server.resume(server.pause()).text)
    assert server.process.stop().code == 0
