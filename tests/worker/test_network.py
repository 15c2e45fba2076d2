import socket
import ssl
import threading
from contextlib import suppress

import httpx2
import pytest
import trustme

from agentd.models.connections import Connections
from agentd.testing import Hang
from agentd.worker.hub import Hub
from agentd.worker.network import Network
from tests.worker.test_main import worker_for


def test_httpx_still_keeps_its_backends_in_transport_mounts_pool_and_network_backend(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:9")
    for each in (*(untouched := httpx2.Client())._mounts.values(), untouched._transport):
        assert each is None or hasattr(each._pool, "_network_backend")
    with Connections(network := Network(Hub())).client("key", httpx2.Client) as client:
        chosen = [client._transport_for_url(httpx2.URL(f"{scheme}://model.test")) for scheme in ("http", "https")]
    assert [each._pool._network_backend for each in chosen] == [network, network]


@pytest.fixture
def tls(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("localhost", "model.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context


def test_a_large_exchange_crosses_tls_to_a_named_host_beside_a_call_that_hangs(model, tls, tmp_path):
    server = model([Hang(), "y" * 300_000], tls=tls)
    with worker_for(server.url.replace("127.0.0.1", "localhost"), str(tmp_path / "ca.pem")) as worker:
        worker.ask(1)
        server.wait_for()
        worker.ask(2, "x" * 5_000_000)
        assert worker.next()[1].message.text == "y" * 300_000
    assert server.requests[1].messages[-1]["content"] == "x" * 5_000_000


def test_a_call_is_tunnelled_through_the_proxy_that_the_environment_names(model, tls, tmp_path, monkeypatch):
    server, asked = model(["by proxy"], tls=tls), []

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)

    def tunnel():
        with proxy.accept()[0] as near, socket.create_connection(("127.0.0.1", httpx2.URL(server.url).port)) as far:
            asked.append(near.recv(65536).split(b"\r\n")[0])
            near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pump, args=(far, near), daemon=True).start()
            pump(near, far)

    with socket.create_server(("127.0.0.1", 0)) as proxy:
        monkeypatch.setenv("https_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        threading.Thread(target=tunnel, daemon=True).start()
        with worker_for("https://model.test/v1", str(tmp_path / "ca.pem")) as worker:
            worker.ask(1)
            assert (worker.next()[1].message.text, asked) == ("by proxy", [b"CONNECT model.test:443 HTTP/1.1"])
