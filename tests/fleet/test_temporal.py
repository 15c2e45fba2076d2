"""Reaching Temporal over TLS. The dev server has none, so a proxy stands in front of it."""

import asyncio
import json
import ssl
from contextlib import closing, suppress

import pytest
import trustme

from agentd.fleet.temporal import Temporal
from agentd.journal.store import StoreUnavailable
from tests.support.durable import chain
from tests.support.settings import scratch_folder, settings, write  # noqa: F401
from tests.support.temporal import shared_server

pytestmark = [pytest.mark.slow, pytest.mark.anyio]


async def test_it_trusts_the_given_authority_and_shows_its_certificate_and_its_key(request):
    temporal, authority, heard = shared_server(request), trustme.CA(), bytearray()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])
    authority.configure_trust(context)
    authority.issue_cert("temporal.test").configure_cert(context)
    write("ca.pem", authority.cert_pem.bytes())
    write("client.pem", authority.issue_cert("replica.test").private_key_and_cert_chain_pem.bytes())

    async def pump(reader, writer):
        with suppress(OSError), closing(writer):
            while data := await reader.read(65536):
                heard.extend(data)
                writer.write(data)

    async def relay(reader, writer):
        answers, questions = await asyncio.open_connection("127.0.0.1", temporal.port)
        await asyncio.gather(pump(reader, questions), pump(answers, writer))

    async def connect(tls, **more):
        heard.clear()
        fleet = {"agent": {"name": "a"}, "workflows": [chain("w")]}
        fleet |= {"store": {"postgres": {"url": "postgresql://127.0.0.1/a"}}, "security": more.pop("security", {})}
        fleet["engine"] = {"kind": "temporal", "address": f"127.0.0.1:{port}", "tls": tls, **more}
        await Temporal.connect(settings("-c", write("a.json", json.dumps(fleet)), KEY="k" * 1000))
        return len(heard)

    proxy = await asyncio.start_server(relay, "127.0.0.1", 0, ssl=context)
    port = proxy.sockets[0].getsockname()[1]
    with closing(proxy):
        tls, trusting = {"cert": "client.pem", "server_name": "temporal.test"}, {"tls_ca": "ca.pem"}
        plain = await connect(tls, security=trusting)
        assert await connect(tls, security=trusting, api_key="{{secret:KEY}}") > plain + 800, "the header is packed"
        for wrong, security in [
            (tls, {}),
            ({"server_name": "temporal.test"}, trusting),
            ({"cert": "client.pem"}, trusting),
        ]:
            with pytest.raises(StoreUnavailable, match="cannot reach Temporal"):
                await connect(wrong, security=security)
