"""What a long history costs whoever lists runs."""

import json
import os
import subprocess

from benchmarks.contestants import PEER_SCRIPTS, Contestant, with_extras
from benchmarks.measure import Figure
from tests.support.postgres import PostgresServer


def page_growth(contestant: Contestant, database_url: str = "") -> float:
    command = [with_extras().program("python"), str(PEER_SCRIPTS / "list_runs.py"), "1000", "1000000"]
    env = os.environ | {"DATABASE_URL": database_url}
    few, many = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE, env=env).stdout)
    return max(many[page] / few[page] for page in few)


def page_growth_in_postgres(contestant: Contestant) -> float:
    with PostgresServer() as server:
        return page_growth(contestant, server.url)


FIGURES = [
    Figure("page-growth", "The worst page of 1,000,000 runs, against 1,000", "ratio", page_growth, (), 3, rounds=1),
    Figure("page-growth-postgres", "The same in PostgreSQL", "ratio", page_growth_in_postgres, (), 3, rounds=1),
]
