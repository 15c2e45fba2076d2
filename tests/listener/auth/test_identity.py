import asyncio
import os
from types import SimpleNamespace

import pytest

from agentd.listener.auth.identity import Identity
from agentd.listener.http import Link
from agentd.listener.limits import Unauthenticated
from agentd.runtime.settings.network import A2aSettings, InterfaceSettings


def test_a_launchs_token_dies_at_sign_out_and_locals_are_trusted_no_more_than_before():
    settings = SimpleNamespace(a2a=A2aSettings(), interface=InterfaceSettings())
    identity = Identity(lambda: settings, SimpleNamespace(principal=lambda _: None), "launch")
    link, headers = Link(uid=os.geteuid()), {"authorization": "Bearer launch"}
    assert identity.of(link, headers).role == "operator"
    assert asyncio.run(identity.sign_out(headers))
    for shown in (headers, {}):
        with pytest.raises(Unauthenticated):
            identity.of(link, shown)
