"""A daemon with a listener, and callers who speak to it over plain HTTP.

A test module gets the `agent` fixture by naming this one in `pytest_plugins`. PYTEST_DONT_REWRITE
"""

import json
import secrets
import ssl
from contextlib import contextmanager
from functools import partial

import httpx2
import pytest
import trustme

from tests.support.command import PATIENCE, eventually, free_port, text_of
from tests.support.durable import Site
from tests.support.replicas import Fleet

TOKENS = {role: f"token-of-{role}" for role in ("operator", "user", "other", "agent", "observer", "approver")}


def by_turn(**scripts):
    """A model that follows the script which the latest message names, and otherwise repeats what it last heard."""

    def turn(request):
        roles = [message["role"] for message in request.messages]
        asked = len(roles) - 1 - roles[::-1].index("user")
        script = scripts.get(request.messages[asked]["content"].split()[0], [])
        done = roles[asked:].count("assistant")
        return script[done] if done < len(script) else f"Heard: {text_of(request.messages[-1])}"

    return turn


class Caller:
    def __init__(self, url, token=None, tls=True):
        path = url.removeprefix("unix://") if url.startswith("unix://") else None
        headers = {"a2a-version": "1.0"} | ({"authorization": f"Bearer {token}"} if token else {})
        transport = httpx2.HTTPTransport(uds=path, verify=tls if url.startswith("https") else _NO_TRUST)
        base = "http://localhost" if path else url
        self.http = httpx2.Client(base_url=base, headers=headers, transport=transport, timeout=PATIENCE)

    def post(self, op, **arguments):
        return self.http.post("/command", json={"op": op, **arguments})

    def command(self, op, **arguments):
        response = self.post(op, **arguments)
        assert response.is_success, response.text
        return response.json()

    def call(self, method, **params):
        return self.http.post("/", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    def rpc(self, method, **params):
        """The result, or the error's code."""
        answer = self.call(method, **params).json()
        return answer["result"] if "result" in answer else answer["error"]["code"]

    def say(self, part, wait=True, **fields):
        """The task or the message that comes back, or the error's code."""
        answer = self.rpc("SendMessage", message=message(part, **fields), configuration={"returnImmediately": not wait})
        return answer if isinstance(answer, int) else answer.get("task") or answer["message"]

    def until(self, state, task):
        def reached():
            now = self.rpc("GetTask", id=task["id"])
            return now if state_of(now) == state else None

        return eventually(reached)

    @contextmanager
    def events(self, method, path, **options):
        with self.http.stream(method, path, **options) as response:
            assert response.is_success, response.read()
            yield (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))

    def feed(self, **params):
        return self.events("GET", "/feed", params=params)


_NO_TRUST = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def message(part, **fields):
    parts = [{"text": part}] if isinstance(part, str) else part if isinstance(part, list) else [part]
    return {"messageId": secrets.token_hex(8), "role": "ROLE_USER", "parts": parts, **fields}


def command(op, **arguments):
    return {"data": {"agentd": {"op": op, **arguments}}}


def state_of(task):
    return task["status"]["state"].removeprefix("TASK_STATE_").lower()


def answer_of(task):
    assert state_of(task) == "completed", task
    part = task["artifacts"][0]["parts"][0]
    return part.get("text", part.get("data", part))


def until_end(events, run):
    """The feed's events up to the one that says that this run has ended."""
    for event in events:
        yield event
        if event["type"] == "run" and event["run"] == run and event["summary"]["ended"]:
            return


class Listening(Site):
    """Its port stays the same across restarts. With a `fleet`, a balancer is at that port."""

    def __init__(self, folder, fleet=None):
        self.fleet = fleet or (Fleet.of_each_site and Fleet(*Fleet.of_each_site))
        super().__init__(folder)
        if self.fleet:
            self.callback(self.fleet.close)
            (folder / "postgres-url").write_text(self.fleet.url)
        self.url = f"http://127.0.0.1:{free_port()}"
        self.authority = None
        self.agentd.env |= {role.upper(): token for role, token in TOKENS.items()}
        self.listen()

    def configure(self, *workflows, **settings):
        super().configure(*workflows, **settings)
        if self.fleet:
            self.agentd.config(self.fleet.settings_over(self.settings))

    def launch(self, *flags, **options):
        start = partial(super().launch, *flags, **options)
        return self.fleet.launch(self.settings, start) if self.fleet else start()

    def stored_bytes(self):
        return self.fleet.stored_bytes() if self.fleet else super().stored_bytes()

    def listen(self, **a2a):
        self.url = a2a.get("listen", self.url)
        self.configure(a2a=self.settings.get("a2a", {}) | {"listen": self.url} | a2a)

    def with_principals(self, grants=("granted",)):
        """One for each of `TOKENS`. `other` is a second user."""
        roles = {"user": "user", "other": "user", "agent": "agent", "observer": "observer", "approver": "approver"}
        rules = [
            {"name": name, "role": role, "match": {"bearer": f"{{{{secret:{name.upper()}}}}}"}}
            | ({} if role in ("observer", "approver") else {"grants": list(grants)})
            for name, role in roles.items()
        ]
        self.listen(bearer="{{secret:OPERATOR}}", principals=rules)

    def reload(self):
        """As the operator, and at each replica of a fleet."""
        for url in self.fleet.urls_behind(self.url) if self.fleet else [self.url]:
            with (operator := Caller(url, TOKENS["operator"])).http:
                operator.command("reload")

    def with_tls(self, client_ca=False):
        folder, self.authority = self.agentd.folder, trustme.CA()
        self.authority.cert_pem.write_to_path(folder / "ca.pem")
        self.renew()
        tls = {"cert": "server.pem", "key": "server.pem"} | ({"client_ca": "ca.pem"} if client_ca else {})
        self.listen(listen=self.url.replace("http:", "https:"), tls=tls)

    def renew(self, *names):
        made = self.authority.issue_cert("127.0.0.1", *names)
        made.private_key_and_cert_chain_pem.write_to_path(self.agentd.folder / "server.pem")

    def caller(self, role=None, *, token=None, certificate=None):
        tls = True
        if self.authority:
            self.authority.configure_trust(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
            if certificate:
                (
                    self.authority.issue_cert(certificate) if isinstance(certificate, str) else certificate
                ).configure_cert(tls)
        made = Caller(self.url, TOKENS[role] if role else token, tls)
        self.callback(made.http.close)
        return made


@pytest.fixture
def agent(tmp_path):
    with Listening(tmp_path) as made:
        yield made
