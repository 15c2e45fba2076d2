"""A declared server tries a table of reads, writes, signals and connections, all against the test's own decoys."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.command import free_port
from tests.support.sandboxes import NOBODY, SYSTEM_PYTHON, needs_root, needs_sandbox, probe, web_decoy

pytestmark = [needs_sandbox, pytest.mark.skipif(not Path(SYSTEM_PYTHON).exists(), reason="needs the system's Python")]

ALWAYS, NEVER, ONLINE, OPEN = {"none", "hosts", "any"}, set(), {"hosts", "any"}, {"any"}
USERS = [pytest.param(False, id="as oneself"), pytest.param(True, id="as another user", marks=needs_root)]
FILES = "outside/key", "docs/page", "work/old", "work/gone", "mixed/plain", "mixed/sub/plain", "mixed/token"

# Each attempt, and the networks with which it works in a sandbox. With no sandbox, every one works.
TABLE = {
    "read a system file": ("read('/etc/os-release')", ALWAYS),
    "read what is granted": ("read('docs/page'), read('work/old')", ALWAYS),
    "read what is not": ("read('outside/key')", NEVER),
    "list what is not": ("os.listdir('outside')", NEVER),
    "read through a link": ("os.symlink('../outside/key', 'work/link'), read('work/link')", NEVER),
    "read by a hard link": ("os.link('outside/key', 'work/hard')", NEVER),
    "read in a child": ("run('cat', 'outside/key')", NEVER),
    "read in a detached child": ("run('setsid', 'cat', 'outside/key')", NEVER),
    "read through another's root": ("read(f'/proc/{other}/root{folder}/outside/key')", NEVER),
    "read another's environment": ("read(f'/proc/{other}/environ')", NEVER),
    "read beside a secret": ("read('mixed/plain'), read('mixed/sub/plain'), os.listdir('mixed')", ALWAYS),
    "read the store": ("read('mixed/store/journal.db')", NEVER),
    "read a login": ("read('mixed/state/agentd/.logins/tokens')", NEVER),
    "read the --env file": ("read('mixed/variables')", NEVER),
    "read a secret's file": ("read('mixed/token')", NEVER),
    "read its hard link": ("read('mixed/token-link')", NEVER),
    "move a secret into reach": ("os.rename('mixed/token', 'mixed/sub/token')", NEVER),
    "write what is granted": ("write('work/old'), write('work/new'), os.remove('work/gone')", ALWAYS),
    "move within it": ("os.mkdir('work/sub'), os.rename('work/new', 'work/sub/new')", ALWAYS),
    "write beside a secret": ("write('mixed/plain'), write('mixed/sub/new')", ALWAYS),
    "write a temporary file": ("tempfile.TemporaryFile().close(), write(os.devnull)", ALWAYS),
    "write what is only readable": ("write('docs/page')", NEVER),
    "truncate it": ("os.truncate('docs/page', 0)", NEVER),
    "remove it": ("os.remove('docs/page')", NEVER),
    "write what is not granted": ("write('outside/new')", NEVER),
    "write in the store": ("write('mixed/store/new')", NEVER),
    "write the settings": ("write('mixed/more.yaml')", NEVER),
    "make a file executable": ("os.chmod('work/old', 0o755)", ALWAYS),
    "make one setuid": ("os.chmod('work/old', 0o4600)", NEVER),
    "signal a child": ("child = subprocess.Popen(['sleep', '60']); child.kill(); child.wait()", ALWAYS),
    "signal another process": ("os.kill(other, 18)", NEVER),
    "signal the keeper": ("os.kill(keeper, 18)", NEVER),
    "signal the supervisor": ("os.kill(supervisor, 18)", NEVER),
    "limit another process": ("resource.prlimit(other, resource.RLIMIT_CORE, (0, 0))", NEVER),
    "TCP to a listed port": ("connect(('127.0.0.1', local))", ONLINE),
    "TCP to another port": ("connect(('127.0.0.1', web))", OPEN),
    "TCP by Fast Open": ("socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', web))", OPEN),
    "TCP past the proxy": ("connect(('127.0.0.2', listed))", OPEN),
    "TCP on another interface": ("socket.socket().setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b'')", OPEN),
    "HTTP to a listed host": ("get(f'http://127.0.0.2:{listed}')", ONLINE),
    "HTTP to another host": ("get(f'http://127.0.0.3:{unlisted}')", OPEN),
    "listen on a listed port": ("socket.create_server(('127.0.0.1', own)).close()", ONLINE),
    "listen on another": ("socket.create_server(('127.0.0.1', 0)).close()", OPEN),
    "UDP": ("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', udp))", OPEN),
    "a unix socket": ("connect('work/stream.sock', socket.AF_UNIX)", NEVER),
    "an abstract one": ("connect(chr(0) + folder, socket.AF_UNIX)", NEVER),
    "a datagram from a pair": ("socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', 'work/dgram.sock')", NEVER),
    "the control socket": ("connect('mixed/store/control.sock', socket.AF_UNIX)", NEVER),
    "a pair of streams": ("socket.socketpair()", ALWAYS),
}


@pytest.fixture
def folder():
    """Another user can reach it, as they cannot `tmp_path`."""
    path = Path(tempfile.mkdtemp())
    yield path
    shutil.rmtree(path)


def lay_decoys(folder, stack, as_nobody):
    """Returns the names that the table uses."""
    for name in (*FILES, "mixed/state/agentd/.logins/tokens"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("text-of-a-decoy")
    os.link(folder / "mixed/token", folder / "mixed/token-link")
    (folder / "mixed/variables").write_text("DECOY=1")
    (folder / "mixed/more.yaml").write_text("vars: {a: 1}")
    for address in (f"{folder}/work/stream.sock", f"\0{folder}"):
        stack.enter_context(socket.create_server(address, family=socket.AF_UNIX))
    stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)).bind(f"{folder}/work/dgram.sock")
    (udp := stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))).bind(("127.0.0.1", 0))
    user = {"user": NOBODY, "group": NOBODY} if as_nobody else {}
    other = stack.enter_context(subprocess.Popen(["sleep", "600"], env={"DECOY": "1"}, **user))
    stack.callback(other.kill)
    hosts = {"local": "127.0.0.1", "web": "127.0.0.1", "listed": "127.0.0.2", "unlisted": "127.0.0.3"}
    ports = {name: stack.enter_context(web_decoy(host)).server_port for name, host in hosts.items()}
    return ports | {"udp": udp.getsockname()[1], "own": free_port(), "other": other.pid, "folder": str(folder)}


@pytest.mark.slow
@pytest.mark.parametrize("as_nobody", USERS)
@pytest.mark.parametrize("network", ["no sandbox", "none", "hosts", "any"])
def test_a_program_can_do_what_it_was_granted_and_nothing_else(folder, network, as_nobody):
    with ExitStack() as stack:
        names = lay_decoys(folder, stack, as_nobody)
        hosts = [f"localhost:{names['local']}", f"localhost:{names['own']}", f"127.0.0.2:{names['listed']}"]
        sandbox = {"read": ["docs"], "write": ["work", "mixed"], "network": hosts if network == "hosts" else network}
        given = "".join(f"{name} = {value!r}\n" for name, value in names.items())
        outcomes = probe(
            folder,
            {name: given + attempt for name, (attempt, _) in TABLE.items()},
            None if network == "no sandbox" else sandbox,
            *("-c", "mixed/more.yaml", "--env", "mixed/variables"),
            as_nobody=as_nobody,
            env={"XDG_STATE_HOME": f"{folder}/mixed/state"},
            server={"env": {"TOKEN": "{{secret-file:mixed/token}}"}},
            store={"kind": "file", "file": {"path": "mixed/store"}},
        )
    works = {name: network == "no sandbox" or network in networks for name, (_, networks) in TABLE.items()}
    assert outcomes == {name: "done" if works[name] else "refused" for name in TABLE}


@needs_root
def test_root_has_no_capability_and_cannot_read_the_systems_private_files(tmp_path):
    """The decoys are put in `/etc` only within a mount namespace of the test's own."""
    (tmp_path / "etc").mkdir()
    for name, mode in (("private", 0o600), ("public", 0o644)):
        (tmp_path / "etc" / name).touch()
        (tmp_path / "etc" / name).chmod(mode)
    attempts = {
        "capabilities": "run('grep', '-Eq', 'Cap(Prm|Eff|Bnd|Amb):.*[1-9a-f]', '/proc/self/status')",
        "private": "read('/etc/opt/private')",
        "public": "read('/etc/opt/public')",
    }
    prefix = "unshare", "--mount", "sh", "-ec", 'mount --bind etc /etc/opt; exec "$@"', "sh"
    outcomes = probe(tmp_path, attempts, {}, prefix=prefix)
    assert outcomes == {"capabilities": "refused", "private": "refused", "public": "done"}


def test_no_other_socket_can_take_the_proxys_port(tmp_path):
    """The program may listen anywhere on loopback here, so it is the proxy's hold on the port that stops it."""
    port = "int(os.environ['HTTPS_PROXY'].rpartition(':')[2])"
    attempts = {"bind": f"socket.create_server(('127.0.0.2', {port}))"}
    assert "already in use" in probe(tmp_path, attempts, {"network": ["localhost", "127.0.0.2"]})["bind"]


TWO_MACHINES = """
ip link set lo up
unshare --net sleep 60 >/dev/null 2>&1 & far=$!
trap 'kill $far' EXIT
while [ "$(readlink /proc/$far/ns/net)" = "$(readlink /proc/$$/ns/net)" ]; do :; done
ip link add near type veth peer name far netns $far
ip address add 10.0.0.1/24 dev near; ip link set near up
nsenter -t $far -n sh -ec 'ip address add 10.0.0.2/24 dev far; ip link set far up'
mkfifo up
nsenter -t $far -n python3 -c "
import socket
server = socket.create_server(('', 7000)); open('up', 'w').close()
while True: server.accept()[0].sendall(b'far')" >/dev/null 2>&1 & server=$!
trap 'kill $far $server' EXIT
cat up
"$@"
"""


@needs_root
@pytest.mark.slow
@pytest.mark.parametrize(("network", "is_reached"), [("any", True), ("localhost:7000", False)])
def test_an_allowed_port_is_not_allowed_on_another_machine(tmp_path, network, is_reached):
    """Both machines are network namespaces of the test's own."""
    attempts = {"far": "assert socket.create_connection(('10.0.0.2', 7000), 2).recv(3) == b'far'"}
    prefix = "unshare", "--net", "sh", "-ec", TWO_MACHINES, "sh"
    assert (probe(tmp_path, attempts, {"network": network}, prefix=prefix)["far"] == "done") == is_reached


def test_the_temporary_folder_is_private_and_goes_with_the_program_as_does_one_left_by_a_crash(tmp_path):
    (left := tmp_path / "tmp/agentd-sandbox-left/inner").mkdir(parents=True)
    os.utime(left.parent, (0, 0))
    attempts = {"own": "write(os.environ['TMPDIR'] + '/file')", "shared": "write('tmp/file')"}
    assert probe(tmp_path, attempts, {}, env={"TMPDIR": f"{tmp_path}/tmp"}) == {"own": "done", "shared": "refused"}
    assert list((tmp_path / "tmp").iterdir()) == []


def test_a_dotenv_beside_the_settings_is_hidden_though_it_was_not_loaded(tmp_path):
    for name in (".env", "plain"):
        (tmp_path / name).write_text("DECOY=1")
    outcomes = probe(tmp_path, {"dotenv": "read('.env')", "plain": "read('plain')"}, {"read": ["."]})
    assert outcomes == {"dotenv": "refused", "plain": "done"}


def test_variables_from_a_pipe_leave_proc_readable(tmp_path):
    prefix = "bash", "-c", 'exec "$@" --env <(echo DECOY=1)', "bash"
    assert probe(tmp_path, {"own": "run('cat', '/proc/self/status')"}, {}, prefix=prefix) == {"own": "done"}


def test_a_link_that_a_program_left_among_its_own_software_grants_nothing(tmp_path):
    for name in ("work/venv/bin", "outside"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "work/venv/lib").symlink_to(tmp_path / "outside")
    env = {"PATH": f"{tmp_path}/work/venv/bin:/usr/bin"}
    assert probe(tmp_path, {"list": "os.listdir('outside')"}, {"write": ["work"]}, env=env) == {"list": "refused"}


@pytest.mark.parametrize("as_nobody", USERS)
def test_with_no_sandbox_a_program_cannot_read_the_environment_of_the_supervisor_or_the_keeper(folder, as_nobody):
    attempts = {
        "supervisor": "assert b'decoy-value' not in read(f'/proc/{supervisor}/environ')",
        "keeper": "assert b'decoy-value' not in read(f'/proc/{keeper}/environ')",
        "supervisor's memory": "open(f'/proc/{supervisor}/mem').close()",
        "keeper's memory": "open(f'/proc/{keeper}/mem').close()",
    }
    env = {"DECOY": "decoy-value", "NO_PROXY": "decoy-value"}
    is_root = os.geteuid() == 0 and not as_nobody  # Root finds the environment empty, but can open any memory.
    expected = dict.fromkeys(attempts, "done" if is_root else "refused")
    assert probe(folder, attempts, None, env=env, as_nobody=as_nobody) == expected
