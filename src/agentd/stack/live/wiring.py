"""Giving a service its port and its variables, with the URLs in them pointed at the ports that others really have."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from agentd.stack.plan import Launch, Plan, Service, slug

_URL_HOST = re.compile(r"(?<=://)((?:[^\s/?#]*@)?)([A-Za-z0-9._-]++)(?::[0-9]+)?(?![:@])")


class Job(NamedTuple):
    """All that decides how a service runs. When it changes, the service is restarted."""

    service: Service
    needs: tuple[str, ...]
    port: int | None
    params: dict[str, str]
    secrets: dict[str, str]
    argv: tuple[str, ...]
    runtime: str | None
    root: str
    project: str


def wire(launch: Launch, plan: Plan, ports: Mapping[str, int]) -> Job:
    port = ports.get(launch.service.name)
    params = {name: pointed(value, ports) for name, value in launch.service.params.items()}
    secrets = {name: pointed(value, ports) for name, value in launch.secrets.items()}
    if port is not None:
        params["PORT"] = str(port)
        secrets.pop("PORT", None)
    params = {name: value for name, value in params.items() if name not in secrets}
    return Job(
        launch.service, launch.needs, port, params, secrets, launch.argv, launch.runtime, plan.root, slug(plan.name)
    )


def pointed(value: str, ports: Mapping[str, int]) -> str:
    return _URL_HOST.sub(lambda url: f"{url[1]}localhost:{ports[url[2]]}" if url[2] in ports else url[0], value)
